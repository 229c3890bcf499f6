"""Reading and saving TensorFlow Metadata schemas, and the columns that they describe."""

from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.ddl import parse_type
from sparktfrecord.schema.layout import Column, Layout, check_keys

schema_pb2 = import_extra("tensorflow_metadata.proto.v0.schema_pb2", "metadata")
text_format = import_extra("google.protobuf.text_format", "metadata")
json_format = import_extra("google.protobuf.json_format", "metadata")
DecodeError = import_extra("google.protobuf.message", "metadata").DecodeError

SEQUENCE = "##SEQUENCE##"
# Keeps what the schema cannot say, such as that bytes are text.
TYPE_TAG = "sparktfrecord.type="
_SCALAR_TYPES = {
    schema_pb2.BYTES: pa.binary(),
    schema_pb2.FLOAT: pa.float32(),
    schema_pb2.INT: pa.int64(),
}
_TEXT_DOMAINS = ("domain", "string_domain", "natural_language_domain", "url_domain")


def is_text_name(name: str) -> bool:
    return not name.lower().endswith((".pb", ".binpb"))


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
        if feature.name == SEQUENCE:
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
        if tag.startswith(TYPE_TAG):
            data_type = parse_type(tag.removeprefix(TYPE_TAG))
            return Column(feature.name, data_type, exact=feature.type == schema_pb2.BYTES)
    data_type = _SCALAR_TYPES[feature.type]
    if data_type == pa.binary() and feature.WhichOneof("domain_info") in _TEXT_DOMAINS:
        data_type = pa.string()
    return Column(feature.name, in_arrays(data_type, depth))


def in_arrays(data_type: pa.DataType, depth: int) -> pa.DataType:
    return in_arrays(pa.list_(data_type), depth - 1) if depth else data_type
