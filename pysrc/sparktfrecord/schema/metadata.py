"""TensorFlow Metadata schemas, as TFX reads and writes them."""

from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.ddl import parse_type
from sparktfrecord.schema.layout import Column, Feature, Kind, Layout, check_keys
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.tensors import TensorPlan, tensor_plans
from sparktfrecord.schema.types import type_name

schema_pb2 = import_extra("tensorflow_metadata.proto.v0.schema_pb2", "metadata")
text_format = import_extra("google.protobuf.text_format", "metadata")
json_format = import_extra("google.protobuf.json_format", "metadata")
DecodeError = import_extra("google.protobuf.message", "metadata").DecodeError

_SEQUENCE = "##SEQUENCE##"
# Keeps what the schema cannot say, such as that bytes are text.
_TYPE_TAG = "sparktfrecord.type="
_FEATURE_TYPES = {
    Kind.BYTES: schema_pb2.BYTES,
    Kind.FLOAT: schema_pb2.FLOAT,
    Kind.INT64: schema_pb2.INT,
}
_SCALAR_TYPES = {
    schema_pb2.BYTES: pa.binary(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.INT: pa.int64(),
}
_TEXT_DOMAINS = ("domain", "string_domain", "natural_language_domain", "url_domain")


def dump_metadata(schema: Any, as_text: bool) -> bytes:
    if as_text:
        return bytes(text_format.MessageToString(schema, as_utf8=True).encode())
    return bytes(schema.SerializeToString(deterministic=True))


def load_metadata(content: bytes, source: str) -> Any:
    """Read a schema in text or binary form."""
    try:
        text = content.decode("utf-8-sig")
        return text_format.Parse(text, schema_pb2.Schema(), allow_unknown_field=True)
    except (UnicodeDecodeError, text_format.ParseError) as text_error:
        try:
            if (schema := schema_pb2.Schema.FromString(content)).feature:
                return schema
        except DecodeError:
            pass
        raise SchemaError(
            f"{source} is not a TensorFlow Metadata schema, binary or UTF-8: {text_error}"
        ) from None


def columns_from_metadata(schema: Any) -> tuple[Column, ...]:
    columns = []
    for feature in schema.feature:
        if feature.name == _SEQUENCE:
            columns += [_column(step, depth=2) for step in feature.struct_domain.feature]
        else:
            columns.append(_column(feature, depth=0 if _is_single(feature) else 1))
    if not columns:
        raise SchemaError("The TensorFlow Metadata schema lists no features. Check the file.")
    row_lengths = {key for column in columns for key in column.keys[1:]}
    layout = Layout(tuple(column for column in columns if column.name not in row_lengths))
    check_keys(layout)
    return layout.columns


def _is_single(feature: Any) -> bool:
    if feature.HasField("shape"):
        return all(dimension.size == 1 for dimension in feature.shape.dim)
    return bool(feature.value_count.max == 1)


def _column(feature: Any, depth: int) -> Column:
    if feature.type not in _SCALAR_TYPES:
        raise SchemaError(
            f'Feature "{feature.name}" of the TensorFlow Metadata schema has the type '
            f"{schema_pb2.FeatureType.Name(feature.type)}. Make it INT, FLOAT or BYTES."
        )
    for tag in feature.annotation.tag:
        if tag.startswith(_TYPE_TAG):
            data_type = parse_type(tag.removeprefix(_TYPE_TAG))
            return Column(feature.name, data_type, exact=feature.type == schema_pb2.BYTES)
    data_type = _SCALAR_TYPES[feature.type]
    if data_type == pa.binary() and feature.WhichOneof("domain_info") in _TEXT_DOMAINS:
        data_type = pa.string()
    return Column(feature.name, _in_arrays(data_type, depth))


def _in_arrays(data_type: pa.DataType, depth: int) -> pa.DataType:
    return _in_arrays(pa.list_(data_type), depth - 1) if depth else data_type


def to_metadata(description: Description) -> Any:
    schema = schema_pb2.Schema(represent_variable_length_as_ragged=True)
    plans = tensor_plans(description)
    shapes = {plan.name: plan.shape for plan in plans if not plan.is_feature_list}
    steps, entries = [], {}
    for feature in description.layout.features:
        if feature.is_marker and not description.profile(feature.name).present:
            continue
        entry = _feature(feature, description, shapes.get(feature.name))
        if description.layout.is_feature_list(feature):
            steps.append(entry)
            continue
        entries[feature.name] = entry
        for key in feature.length_keys:
            entries[key] = schema_pb2.Feature(name=key, type=schema_pb2.INT)
    # TensorFlow Transform parses sequences only if every tensor is spelled out, so all are.
    representations = schema.tensor_representation_group[""].tensor_representation
    for plan in plans:
        _represent(plan, representations[plan.name])
        if plan.sparse:
            indices = entries[plan.sparse[0]].int_domain
            indices.min, indices.max = 0, plan.sparse[1] - 1
    schema.feature.extend(entries.values())
    if steps:
        schema.feature.add(name=_SEQUENCE, type=schema_pb2.STRUCT).struct_domain.feature.extend(
            steps
        )
    return schema


def _feature(feature: Feature, description: Description, shape: tuple[int, ...] | None) -> Any:
    entry = schema_pb2.Feature(name=feature.name, type=_FEATURE_TYPES[feature.kind])
    entry.annotation.tag.append(_TYPE_TAG + type_name(_in_arrays(feature.type, feature.depth)))
    profile = description.profile(feature.name)
    if description.is_complete(feature.name):
        entry.presence.min_fraction = 1
    if profile.present:
        entry.presence.min_count = 1
    if shape is not None:
        _set_shape(entry.shape, shape)
    elif feature.depth == 0:
        entry.value_count.max = 1
    if pa.types.is_boolean(feature.type):
        entry.bool_domain.SetInParent()
    elif pa.types.is_temporal(feature.type):
        unit = "UNIX_DAYS" if pa.types.is_date(feature.type) else "UNIX_MICROSECONDS"
        entry.time_domain.integer_format = schema_pb2.TimeDomain.IntegerTimeFormat.Value(unit)
    elif profile.levels:
        entry.string_domain.value.extend(profile.levels)
    return entry


def _represent(plan: TensorPlan, representation: Any) -> None:
    feature = plan.feature
    if plan.sparse:
        tensor = representation.sparse_tensor
        tensor.index_column_names.append(plan.sparse[0])
        tensor.value_column_name = feature.name
        _set_shape(tensor.dense_shape, plan.sparse[1:])
    elif plan.is_feature_list:
        representation.ragged_tensor.feature_path.step.extend([_SEQUENCE, feature.name])
    elif plan.shape is not None:
        representation.dense_tensor.column_name = feature.name
        _set_shape(representation.dense_tensor.shape, plan.shape)
    else:
        representation.ragged_tensor.feature_path.step.append(feature.name)
        for key in feature.length_keys:
            representation.ragged_tensor.partition.add(row_length=key)


def _set_shape(message: Any, shape: tuple[int, ...]) -> None:
    message.SetInParent()
    for size in shape:
        message.dim.add(size=size)
