"""`tfrecord_dataset()` and `tfrecord_spec()`: records for TensorFlow's own reader and parser."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sparktfrecord.arguments import count
from sparktfrecord.errors import PathError
from sparktfrecord.features.parsing import parsed_tensors
from sparktfrecord.features.tensors import Tensor
from sparktfrecord.files.formats import TFRECORD, format_by_name
from sparktfrecord.files.uris import Paths, Resolver
from sparktfrecord.schema.layout import SEQUENCE_EXAMPLE, Kind
from sparktfrecord.sources.counts import profiled_description
from sparktfrecord.sources.tfrecord import require_whole
from sparktfrecord.tfrecord.compression import GZIP, NONE, ZLIB, check_compression
from sparktfrecord.tfrecord.listing import Wanted, list_shards
from sparktfrecord.tfrecord.shards import Shard, compressions
from sparktfrecord.tfrecord.side_files import require_format

_TENSORFLOW_NAMES = {NONE: "", GZIP: "GZIP", ZLIB: "ZLIB"}
Spec = dict[str, Any]

_DTYPES = {Kind.BYTES: tf.string, Kind.FLOAT: tf.float32, Kind.INT64: tf.int64}


def tfrecord_dataset(
    filenames: Any,
    compression_type: str | None = None,
    buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    *,
    split: str | Iterable[str] | None = None,
) -> tf.data.Dataset:
    """Open TFRecord files as a dataset of serialized records.

    The dataset knows its length when manifests cover all the files.

    Args:
        filenames: A file, a folder or a glob, or several; as text, a string tensor or a
            dataset of strings.
        compression_type: "GZIP", "ZLIB" or "". By default each file's bytes tell.
        buffer_size: The bytes to buffer for each file.
        num_parallel_reads: Read this many files at once, taking records from them in turn.
        split: As in `read_tfrecord()`, but "all" adds nothing to the records.
    """
    forced = compression_type
    if isinstance(compression_type, str):
        forced = _TENSORFLOW_NAMES[check_compression(compression_type, "compression_type")]
    if isinstance(buffer_size, float):
        buffer_size = count("buffer_size", buffer_size, minimum=0)
    if isinstance(num_parallel_reads, float):
        num_parallel_reads = count("num_parallel_reads", num_parallel_reads, tf.data.AUTOTUNE)

    def open_file(name: Any, found: Any) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(name, found if forced is None else forced, buffer_size)

    def open_all(files: tf.data.Dataset) -> tf.data.Dataset:
        if num_parallel_reads is None:
            return files.flat_map(open_file)
        width = None if num_parallel_reads == tf.data.AUTOTUNE else num_parallel_reads
        return files.interleave(open_file, width, num_parallel_calls=num_parallel_reads)

    if isinstance(filenames, tf.data.Dataset):
        return open_all(filenames.flat_map(lambda names: _files_when_run(names, split)))
    if any(map(tf.is_symbolic_tensor, tf.nest.flatten(filenames))):
        return open_all(_files_when_run(filenames, split))
    shards = _shards(filenames, split)
    names, found = _names_and_compressions(shards)
    if len(set(found)) == 1:
        compression = found[0] if forced is None else forced
        dataset = tf.data.TFRecordDataset(names, compression, buffer_size, num_parallel_reads)
    else:
        dataset = open_all(tf.data.Dataset.from_tensor_slices((names, found)))
    counts = [shard.contents.records for shard in shards if shard.contents]
    if len(counts) < len(shards):
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(sum(counts)))


def _shards(filenames: Any, split: Any, may_be_empty: bool = False) -> list[Shard]:
    paths = [
        path
        for given in tf.nest.flatten(filenames)
        for path in (
            np.ravel(given).tolist()
            if tf.is_tensor(given) or isinstance(given, np.ndarray)
            else [given]
        )
    ]
    shards = list_shards(Resolver().all(paths), may_be_empty, Wanted(split=split))
    require_whole(shards)
    # TensorFlow would call another format's file corrupted.
    for shard in shards:
        if not shard.manifest and (shard is shards[0] or format_by_name(shard.location.name)):
            require_format(shard.location, TFRECORD)
    return shards


def _names_and_compressions(shards: Sequence[Shard]) -> tuple[list[str], list[str]]:
    names = [shard.location.uri for shard in shards]
    found = compressions(list(shards))
    for name, compression in zip(names, found, strict=True):
        if compression not in _TENSORFLOW_NAMES:
            raise PathError(
                f"{name} is compressed with {compression}, which TensorFlow cannot open. "
                "Read it with read_tfrecord() and write it again."
            )
    return names, [_TENSORFLOW_NAMES[compression] for compression in found]


def _files_when_run(filenames: tf.Tensor, split: Any) -> tf.data.Dataset:
    """List files whose names are known only once the graph runs, as inside `interleave()`."""

    def listed(paths: np.ndarray) -> list[np.ndarray]:
        # TensorFlow's own globs match hidden files too, so a name may be a manifest's.
        columns = _names_and_compressions(_shards(paths, split, may_be_empty=True))
        return [np.array([text.encode() for text in column], object) for column in columns]

    columns = tf.numpy_function(listed, [tf.reshape(filenames, [-1])], [tf.string, tf.string])
    return tf.data.Dataset.from_tensor_slices(
        tuple(tf.ensure_shape(one, [None]) for one in columns)
    )


def tfrecord_spec(
    path: Paths, *, columns: str | Iterable[str] | None = None, filesystem: Any = None
) -> Spec | tuple[Spec, Spec]:
    """Return the features argument for `tf.io.parse_example`.

    A feature that every record has, always in one shape, is a `FixedLenFeature`. Any other
    is a `RaggedFeature`, so a missing value is an empty row and never a made-up default.

    Args:
        path: A file, a folder or a glob, or several. Files with no manifest are scanned.
        columns: The columns to parse. By default, all.
        filesystem: As in `read_tfrecord()`.

    Returns:
        A dict. For SequenceExample records, the context's and the feature lists', as
        `tf.io.parse_sequence_example` takes them.
    """
    description = profiled_description(path, columns, filesystem)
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
