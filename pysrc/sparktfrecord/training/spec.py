"""`tfrecord_spec()`."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from sparktfrecord.schema.layout import SEQUENCE_EXAMPLE, Kind
from sparktfrecord.schema.tensors import TensorPlan, tensor_plans
from sparktfrecord.storage.dataset import open_dataset
from sparktfrecord.storage.uris import Paths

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
    description = open_dataset(path, columns=columns).description
    plans = tensor_plans(description)
    context = {plan.name: _parser(plan) for plan in plans if not plan.is_feature_list}
    if description.layout.record_type != SEQUENCE_EXAMPLE:
        return context
    return context, {plan.name: _parser(plan) for plan in plans if plan.is_feature_list}


def _parser(plan: TensorPlan) -> Any:
    feature, dtype = plan.feature, _DTYPES[plan.feature.kind]
    if plan.sparse:
        return tf.io.SparseFeature(plan.sparse[0], feature.name, dtype, plan.sparse[1])
    if plan.shape is not None:
        dense = tf.io.FixedLenSequenceFeature if plan.is_feature_list else tf.io.FixedLenFeature
        return dense(list(plan.shape), dtype)
    keys = [] if plan.is_feature_list else feature.length_keys
    partitions = [tf.io.RaggedFeature.RowLengths(key) for key in keys]
    return tf.io.RaggedFeature(dtype, feature.name, partitions, row_splits_dtype=tf.int64)
