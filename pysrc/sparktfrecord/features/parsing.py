"""The tensors that TensorFlow's own parser makes of records, for parse specs and TFX's schemas."""

from sparktfrecord.errors import SchemaError
from sparktfrecord.features.tensors import Tensor, tensor_type
from sparktfrecord.schema.layout import BYTE_ARRAY, SEQUENCE_EXAMPLE, Column
from sparktfrecord.schema.profile import Description


def parsed_tensors(description: Description) -> list[Tensor]:
    """Return a tensor for each feature, but one for the indices and values of a sparse vector."""
    if description.layout.record_type == BYTE_ARRAY:
        raise SchemaError("ByteArray records have no features to parse. Use them as they are.")
    tensors = (
        _parsed(description, column, position)
        for column in description.layout.stored_columns
        for position, feature in enumerate(column.features)
        if not feature.is_marker
    )
    # A sparse vector's values follow its indices, and take their place.
    return list({tensor.name: tensor for tensor in tensors}.values())


def _parsed(description: Description, column: Column, position: int) -> Tensor:
    """A feature is dense only if every record has it, in one shape: none takes a default.

    The shape of a feature list is that of one step.
    """
    layout, feature = description.layout, column.features[position]
    profile, data_type = description.profile(feature.name), tensor_type(feature)
    vector_size = profile.vector_size if feature.depth == 1 else None
    # TensorFlow's parser takes no sparse features in a sequence's context.
    if vector_size and layout.record_type != SEQUENCE_EXAMPLE:
        vector = feature.name.rpartition("/")[0]
        return Tensor(vector, column, position, data_type, (None,), sparse_size=vector_size[1])
    is_feature_list = layout.is_feature_list(feature)
    has_shape = column.shape and not (None in column.shape or column.decoding or is_feature_list)
    if has_shape and description.is_complete(feature.name):
        return Tensor(feature.name, column, position, data_type, column.shape)
    sizes = tuple(length for length in profile.shape[is_feature_list:] if length)
    is_dense = (
        description.is_complete(feature.name)
        and not vector_size
        and len(sizes) == feature.depth - is_feature_list
    )
    return Tensor(feature.name, column, position, data_type, sizes if is_dense else (None,))
