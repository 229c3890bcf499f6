"""`tfrecord_spec()`."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from sparktfrecord.features.parsing import parsed_tensors
from sparktfrecord.features.plan import Tensor
from sparktfrecord.files.uris import Paths
from sparktfrecord.schema.layout import SEQUENCE_EXAMPLE, Kind
from sparktfrecord.sources.tfrecord import open_tfrecord

Spec = dict[str, Any]

_DTYPES = {Kind.BYTES: tf.string, Kind.FLOAT: tf.float32, Kind.INT64: tf.int64}


def tfrecord_spec(
    path: Paths, *, columns: str | Iterable[str] | None = None
) -> Spec | tuple[Spec, Spec]:
    """Return the features argument for `tf.io.parse_example`.

    A feature that every record has, always in one shape, is a `FixedLenFeature`. Any other
    is a `RaggedFeature`, so a missing value is an empty row and never a made-up default.

    Args:
        path: A file, a folder or a glob, or several. Files with no manifest are scanned.
        columns: The columns to parse. By default, all.

    Returns:
        A dict. For SequenceExample records, the context's and the feature lists', as
        `tf.io.parse_sequence_example` takes them.
    """
    description = open_tfrecord(path, columns=columns).description
    context: Spec = {}
    feature_lists: Spec = {}
    for tensor in parsed_tensors(description):
        is_feature_list = description.layout.is_feature_list(tensor.feature)
        (feature_lists if is_feature_list else context)[tensor.name] = _parser(
            tensor, is_feature_list
        )
    is_sequence = description.layout.record_type == SEQUENCE_EXAMPLE
    return (context, feature_lists) if is_sequence else context


def _parser(tensor: Tensor, is_feature_list: bool) -> Any:
    feature, dtype = tensor.feature, _DTYPES[tensor.feature.kind]
    if tensor.sparse_size is not None:
        return tf.io.SparseFeature(
            f"{tensor.name}/indices", feature.name, dtype, tensor.sparse_size
        )
    if not tensor.ragged_rank:
        dense = tf.io.FixedLenSequenceFeature if is_feature_list else tf.io.FixedLenFeature
        return dense(tensor.inner_shape, dtype)
    keys = [] if is_feature_list else feature.length_keys
    partitions = [tf.io.RaggedFeature.RowLengths(key) for key in keys]
    return tf.io.RaggedFeature(dtype, feature.name, partitions, row_splits_dtype=tf.int64)
