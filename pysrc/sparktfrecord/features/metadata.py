"""A data set as a TensorFlow Metadata schema, as TFX takes it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from sparktfrecord.features.parsing import parsed_tensors
from sparktfrecord.features.tensors import Tensor
from sparktfrecord.schema.layout import Feature, Kind
from sparktfrecord.schema.metadata import SEQUENCE, TYPE_TAG, in_arrays, schema_pb2
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import type_name

_FEATURE_TYPES = {
    Kind.BYTES: schema_pb2.BYTES,
    Kind.FLOAT: schema_pb2.FLOAT,
    Kind.INT64: schema_pb2.INT,
}


def to_metadata(description: Description) -> Any:
    schema = schema_pb2.Schema(represent_variable_length_as_ragged=True)
    tensors, is_feature_list = parsed_tensors(description), description.layout.is_feature_list
    dense = [one for one in tensors if not one.ragged_rank and not is_feature_list(one.feature)]
    shapes = {tensor.name: tensor.inner_shape for tensor in dense}
    steps, entries = [], {}
    for feature in description.layout.features:
        if feature.is_marker and not description.profile(feature.name).present:
            continue
        entry = _feature(feature, description, shapes.get(feature.name))
        if is_feature_list(feature):
            steps.append(entry)
            continue
        entries[feature.name] = entry
        for key in feature.length_keys:
            entries[key] = schema_pb2.Feature(name=key, type=schema_pb2.INT)
    # TensorFlow Transform parses sequences only if every tensor is spelled out, so all are.
    representations = schema.tensor_representation_group[""].tensor_representation
    for tensor in tensors:
        _represent(tensor, is_feature_list(tensor.feature), representations[tensor.name])
        if tensor.sparse_size is not None:
            indices = entries[f"{tensor.name}/indices"].int_domain
            indices.min, indices.max = 0, tensor.sparse_size - 1
    schema.feature.extend(entries.values())
    if steps:
        schema.feature.add(name=SEQUENCE, type=schema_pb2.STRUCT).struct_domain.feature.extend(
            steps
        )
    return schema


def _feature(feature: Feature, description: Description, shape: Sequence[int] | None) -> Any:
    entry = schema_pb2.Feature(name=feature.name, type=_FEATURE_TYPES[feature.kind])
    entry.annotation.tag.append(TYPE_TAG + type_name(in_arrays(feature.type, feature.depth)))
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


def _represent(tensor: Tensor, is_feature_list: bool, representation: Any) -> None:
    feature = tensor.feature
    if tensor.sparse_size is not None:
        sparse = representation.sparse_tensor
        sparse.index_column_names.append(f"{tensor.name}/indices")
        sparse.value_column_name = feature.name
        _set_shape(sparse.dense_shape, [tensor.sparse_size])
    elif is_feature_list:
        representation.ragged_tensor.feature_path.step.extend([SEQUENCE, feature.name])
    elif not tensor.ragged_rank:
        representation.dense_tensor.column_name = feature.name
        _set_shape(representation.dense_tensor.shape, tensor.inner_shape)
    else:
        representation.ragged_tensor.feature_path.step.append(feature.name)
        for key in feature.length_keys:
            representation.ragged_tensor.partition.add(row_length=key)


def _set_shape(message: Any, shape: Sequence[int]) -> None:
    message.SetInParent()
    for size in shape:
        message.dim.add(size=size)
