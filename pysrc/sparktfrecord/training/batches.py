"""`tfrecord_batches()` and `parquet_batches()`, and the one path from any source to tf.data."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparktfrecord.arguments import match_name, quoted
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.history import remember
from sparktfrecord.features.learning import learn, learners
from sparktfrecord.features.options import Names
from sparktfrecord.features.plan import Plan, members_of
from sparktfrecord.features.plan_file import as_plan
from sparktfrecord.features.planner import Preparable, draft_plan
from sparktfrecord.features.tensors import missing_value
from sparktfrecord.files.uris import PathLike, Paths
from sparktfrecord.formatting import counted
from sparktfrecord.schema.layout import Column
from sparktfrecord.sources.sample_files import open_parquet_input
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.tfrecord import open_tfrecord
from sparktfrecord.threads import prefetched_map
from sparktfrecord.training.bundles import Bundles, block_arrays
from sparktfrecord.training.epoch import Epoch
from sparktfrecord.training.graph import Arrays, Graph
from sparktfrecord.training.keras_inputs import match_inputs_by_key
from sparktfrecord.training.options import Options, options_of, shows_options
from sparktfrecord.training.rows import Rows

Datasets: TypeAlias = tf.data.Dataset | tuple[tf.data.Dataset, tf.data.Dataset]

_MAX_THREADS = 8
_LEARNING_ROWS, _LEARNING_BYTES = 1 << 17, 16 << 20


@shows_options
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
        plan: Prepare the rows as other batches do: those, their `.plan`, or its file. Their
            labels come too if the data has them. Rows are then shuffled only on request.
        impute: Fill missing single values with the training rows' "mean", "median" or "mode".
            One value for the features that have such a figure, or a dict by column.
        normalize: Subtract the training rows' mean, and divide by their standard deviation. True
            for all numbers, dates and arrays of floats, or the names of columns.
        encode: Give values as ids from 1, the commonest first, with 0 for missing and unseen
            ones. True for all text, or the names of columns.
        max_vocabulary: The most values that `encode` gives an id of their own.
        min_count: How often a value must come in training to have an id of its own.
        hash_buckets: Hash values to this many ids instead, with no vocabulary. Each of these
            three is one value, or a dict by column.
        stack: True gives the features as one float32 matrix instead of a dict, and "all" the
            labels too. A dict such as `{"numbers": ["age", "income"]}` gives named matrices
            beside the other columns. One array by itself keeps its shape.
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
        truncate: Where to cut a row that is longer than `pad`: "end", or "start" to keep the
            latest items. One value, or a dict by column.
        bucket_by: An array column. Rows of similar length then share a batch.
        vectors: Give ML vectors as "dense" or "sparse" tensors. By default, as they are stored.
        validation_split: A share of the rows to hold out. Returns (training, validation).
        num_shards, shard_index: Take one of several disjoint shares, counting from 0.
        drop_remainder: Leave out a last batch that is not full.
        shuffle_bytes: The memory of the rows that are shuffled at once. By default 128 MB.

    Returns:
        A `tf.data.Dataset` of features, (features, label) or (features, label, weight). Its
        `.plan` says how they were made, and is what scoring needs.
    """
    given = given_options(batch_size, features, label, shuffle, seed, options)
    return batches(open_tfrecord(path), given)


@shows_options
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
    if options.plan is None:
        plan, stored = draft_plan(data, options)
    else:
        plan, stored = _reused(as_plan(options.plan), data, options)
    source = stored.for_tensors()
    _check(plan.reading(source.description.layout.columns), source, options)
    total = source.rows
    rows = Rows(total, round(total * (options.validation_split or 0)), False, options.seed or 0)
    if options.validation_split is not None and not 0 < rows.held_out < total:
        raise ArgumentError(f"`validation_split` leaves one side with none of the {total} rows.")
    if options.plan is None:
        plan = replace(_taught(plan, source, rows, options), batch_size=options.batch_size)
    remember(plan)
    match_inputs_by_key()
    rows = replace(rows, num_shards=options.num_shards, shard_index=options.shard_index)
    shuffles = bool(options.labels) if options.shuffle is None else options.shuffle
    training = _dataset(data, source, plan, rows, options, shuffles)
    if not rows.held_out:
        return training
    return training, _dataset(data, source, plan, replace(rows, is_validation=True), options, False)


def _reused(plan: Plan, data: Preparable, options: Options) -> tuple[Plan, Source]:
    """Data to predict on has no labels, and test data may have no weights."""
    labels = [one.column.name for one in members_of(plan.labels)]
    if options.labels and set(options.labels) != set(labels):
        raise ArgumentError(f"`plan` has the label {quoted(labels) or 'none'}. Leave `label` out.")
    available = data.schema.names
    if not options.labels and not any(match_name(name, available) for name in labels):
        plan = replace(plan, labels=(), weights=())
    if not any(match_name(one.column.name, available) for one in members_of(plan.weights)):
        plan = replace(plan, weights=())
    own = plan.reading(Column(field.name, field.type) for field in data.schema)
    shapes = {one.name: one.shape for one in own.tensors if one.shape}
    return plan, data.prepared([column.name for column in own.columns], shapes)


def _check(plan: Plan, source: Source, options: Options) -> None:
    for tensor in plan.tensors:
        if not tensor.takes_missing and source.with_gaps & {tensor.name, tensor.feature.name}:
            raise missing_value(tensor.name)
    arrays = [one.name for one in plan.tensors if one.feature.depth and one.name == one.column.name]
    if options.bucket_by is not None and options.bucket_by not in arrays:
        raise ArgumentError(f"`bucket_by` must name one of the chosen arrays: {quoted(arrays)}.")


def _taught(plan: Plan, source: Source, rows: Rows, options: Options) -> Plan:
    """Learn from all the training rows, and not from one worker's share of them."""
    if not (columns := list(dict.fromkeys(one.column.name for one in learners(plan)))):
        return plan
    read_as, source = plan.reading(source.description.layout.columns), source.select(columns)
    block_rows = max(1, min(_LEARNING_ROWS, int(_LEARNING_BYTES / max(1, source.row_bytes))))
    epoch = Epoch(source, rows, replace(options, bucket_by=None), None)

    def blocks() -> Generator[pa.Table, None, None]:
        with closing(epoch.blocks(block_rows, block_rows)) as all_blocks:
            yield from map(source.completed, all_blocks)

    return learn(plan, read_as, options, blocks())


def _dataset(
    data: Preparable, source: Source, plan: Plan, rows: Rows, options: Options, shuffles: bool
) -> tf.data.Dataset:
    size, epochs = options.batch_size, itertools.count()
    seed = np.random.SeedSequence(options.seed).entropy

    def blocks() -> Iterator[Arrays]:
        random = np.random.default_rng([seed, options.shard_index, next(epochs)])  # type: ignore[arg-type]
        epoch = Epoch(source, rows, options, random if shuffles else None)
        return _converted(epoch, bundles)

    bundles = Bundles(plan.reading(source.description.layout.columns), source, size)
    dataset = Graph(bundles, size, options.drop_remainder).dataset(blocks)
    length = rows.count // size if options.drop_remainder else -(-rows.count // size)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
    if options.num_shards > 1:
        settings = tf.data.Options()
        settings.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.OFF
        )
        dataset = dataset.with_options(settings)
    dataset.__class__ = _printable(dataset.__class__)
    dataset.plan, dataset.levels = plan, plan.levels
    extent = f"{counted(rows.count, 'row')} in {counted(length, 'step')}"
    dataset._title = f"Batches of {size:,}: {extent}{', shuffled' * shuffles}"
    # Here and not in `blocks`, which TensorFlow never lets go of.
    dataset._data = data
    return dataset


@cache
def _printable(kind: type) -> type:
    """tf.data keeps its classes private, so this extends whichever a dataset has."""
    return type("Batches", (kind,), {"__repr__": lambda self: f"{self._title}\n{self.plan!r}"})


def _converted(epoch: Epoch, bundles: Bundles) -> Iterator[Arrays]:
    """Convert several blocks at once, and yield them in order."""
    size = bundles.unit_rows

    def convert(block: pa.Table) -> Iterable[Arrays]:
        own_size = len(block) if bundles.is_batched_late else min(len(block), size)
        try:
            arrays = block_arrays(bundles, block)
        except BatchTooLarge:
            # Lazily, so that only one part is in memory.
            half = len(block) // size // 2 * size
            return (arrays for part in (block[:half], block[half:]) for arrays in convert(part))
        return [[np.array(len(block) // own_size), np.array(own_size), *arrays]]

    def blocks() -> Generator[pa.Table, None, None]:
        with closing(epoch.blocks(size, bundles.block_rows)) as all_blocks:
            keeps_remainder = not epoch.options.drop_remainder
            yield from (block for block in all_blocks if keeps_remainder or len(block) >= size)

    threads = min(_MAX_THREADS, pa.cpu_count())
    converted = prefetched_map(lambda one: convert(epoch.source.completed(one)), blocks(), threads)
    with closing(converted):
        for parts in converted:
            yield from parts
