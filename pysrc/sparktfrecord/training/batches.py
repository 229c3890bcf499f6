"""`tfrecord_batches()` and `parquet_batches()`, and the one path from any source to tf.data."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.options import Names
from sparktfrecord.features.plan import Plan, Preparable, make_plan
from sparktfrecord.files.uris import PathLike, Paths
from sparktfrecord.sources.sample_files import open_parquet_input
from sparktfrecord.sources.tfrecord import open_tfrecord
from sparktfrecord.threads import prefetched_map
from sparktfrecord.training.bundles import Bundles, block_arrays
from sparktfrecord.training.epoch import Epoch
from sparktfrecord.training.graph import Arrays, Graph
from sparktfrecord.training.options import Options, options_of
from sparktfrecord.training.rows import Rows

Datasets: TypeAlias = tf.data.Dataset | tuple[tf.data.Dataset, tf.data.Dataset]

_MAX_THREADS = 8


def tfrecord_batches(
    path: Paths,
    batch_size: int = 32,
    features: Names = None,
    label: Names = None,
    shuffle: bool | None = None,
    seed: int | None = None,
    **options: Any,
) -> Datasets:
    """Read TFRecord files as batches that are ready for `fit()`, with no parse spec.

    Args:
        path: A file, a folder or a glob, or several.
        batch_size: Rows in a batch.
        features: Column names. By default, all but the weight. A label is never among them.
        label: A column name, or several for a dict of labels.
        shuffle: Mix files and rows anew each epoch. By default, only if there is a label.
        seed: Fixes the order of every epoch, and the validation split.

    Keyword Args:
        weight: A column of sample weights.
        stack: Give the features as one float32 matrix instead of a dict. One array by itself
            keeps its shape.
        label_encoding: "index", "one_hot" or "none". By default text labels are indexed.
        levels: The label's values in the order they are numbered, or a dict with the number of
            each. By default a factor's levels, or the sorted values. A dataset keeps its own as
            `.levels`.
        fill: What takes the place of a missing value, which is otherwise an error. One value
            for the features whose type it fits, or a dict by column, which may name a label or
            the weight. It takes the place of NaN too, but not inside arrays. A missing array of
            variable length is then empty.
        shapes: Shapes for flat arrays, by column, such as `{"points": (None, 543, 3)}`.
        pad: For arrays of variable length: "ragged" (the default), "longest" to pad to the
            batch's longest, or a length to pad and cut to. One value, or a dict by column.
        pad_value: What to pad with; by default 0 or "". One value, or a dict by column.
        bucket_by: An array column. Rows of similar length then share a batch.
        vectors: Give ML vectors as "dense" or "sparse" tensors. By default, as they are stored.
        validation_split: A share of the rows to hold out. Returns (training, validation).
        num_shards, shard_index: Take one of several disjoint shares, counting from 0.
        drop_remainder: Leave out a last batch that is not full.
        shuffle_bytes: The memory of the rows that are shuffled at once. By default 128 MB.

    Returns:
        A `tf.data.Dataset` of features, (features, label) or (features, label, weight).
    """
    given = given_options(batch_size, features, label, shuffle, seed, options)
    return batches(open_tfrecord(path), given)


def parquet_batches(
    path: Any,
    batch_size: int = 32,
    features: Names = None,
    label: Names = None,
    shuffle: bool | None = None,
    seed: int | None = None,
    *,
    doubles: str = "exact",
    file_column: str | None = None,
    file_values: Names = None,
    file_root: PathLike | None = None,
    **options: Any,
) -> Datasets:
    """Read Parquet files as batches that are ready for `fit()`, with no Spark or conversion.

    Args:
        path: A file, a folder or a glob, or several. With `file_column`, the table of labels:
            a Parquet file, or a table in memory.
        doubles: "exact" gives doubles as float64, and "round" as float32.
        file_column: For one Parquet file per sample: the column that names each file. It
            becomes a tensor of that file's rows, in their order. Shape it with `shapes`.
        file_values: The columns to load from each sample's file.
        file_root: Where relative file names start. By default the folder of `path`, or for a
            table in memory the working folder.

    The other arguments are those of `tfrecord_batches()`.
    """
    given = given_options(batch_size, features, label, shuffle, seed, options)
    return batches(open_parquet_input(path, doubles, file_column, file_values, file_root), given)


def given_options(*values: Any) -> Options:
    *first, rest = values
    names = ("batch_size", "features", "label", "shuffle", "seed")
    return options_of(dict(zip(names, first, strict=True)) | rest)


def batches(data: Preparable, options: Options) -> Datasets:
    plan = make_plan(data, options)
    total = plan.source.rows
    rows = Rows(total, 0, False, options.seed or 0, options.num_shards, options.shard_index)
    shuffles = bool(options.labels) if options.shuffle is None else options.shuffle
    if options.validation_split is None:
        return _dataset(data, plan, rows, options, shuffles)
    rows = replace(rows, held_out=round(total * options.validation_split))
    if not 0 < rows.held_out < total:
        raise ArgumentError(f"`validation_split` leaves one side with none of the {total} rows.")
    validation = _dataset(data, plan, replace(rows, is_validation=True), options, shuffles=False)
    return _dataset(data, plan, rows, options, shuffles), validation


def _dataset(
    data: Preparable, plan: Plan, rows: Rows, options: Options, shuffles: bool
) -> tf.data.Dataset:
    size, epochs = options.batch_size, itertools.count()
    seed = np.random.SeedSequence(options.seed).entropy

    def blocks() -> Iterator[Arrays]:
        random = np.random.default_rng([seed, options.shard_index, next(epochs)])  # type: ignore[arg-type]
        epoch = Epoch(plan.source, rows, options, random if shuffles else None)
        return _converted(epoch, bundles)

    bundles = Bundles(plan, size)
    dataset = Graph(bundles, size, options.drop_remainder).dataset(blocks)
    length = rows.count // size if options.drop_remainder else -(-rows.count // size)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
    if options.num_shards > 1:
        settings = tf.data.Options()
        settings.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.OFF
        )
        dataset = dataset.with_options(settings)
    levels = {one.name: one.levels.given for one in plan.labels if one.levels is not None}
    dataset.levels = next(iter(levels.values()), None) if len(plan.labels) < 2 else levels
    # Here and not in `blocks`, which TensorFlow never lets go of.
    dataset._data = data
    return dataset


def _converted(epoch: Epoch, bundles: Bundles) -> Iterator[Arrays]:
    """Convert several blocks at once, and yield them in order."""
    size = bundles.unit_rows

    def convert(block: pa.Table) -> Arrays:
        own_size = len(block) if bundles.is_batched_late else min(len(block), size)
        arrays = block_arrays(bundles, epoch.source.completed(block))
        return [np.array(len(block) // own_size), np.array(own_size), *arrays]

    def blocks() -> Generator[pa.Table, None, None]:
        with closing(epoch.blocks(size, bundles.block_rows)) as all_blocks:
            keeps_remainder = not epoch.options.drop_remainder
            yield from (block for block in all_blocks if keeps_remainder or len(block) >= size)

    return prefetched_map(convert, blocks(), min(_MAX_THREADS, pa.cpu_count()))
