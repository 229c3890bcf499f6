"""A loader as a `tf.data.Dataset`."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparktfrecord.codec.buffers import bytes_and_offsets
from sparktfrecord.training.graph import Arrays, Graph
from sparktfrecord.training.keras_shuffle import mark_as_shuffled
from sparktfrecord.training.loader import Block, Loader, peek_steps
from sparktfrecord.training.progress import Progress


def tensorflow_batches(loader: Loader, keeps_alive: Any, epoch: int, step: int) -> tf.data.Dataset:
    options = loader.options
    steps, progress = (
        loader.steps(options.num_shards or 1, options.shard_index),
        Progress(epoch, step),
    )
    # Batching late cannot make two short batches.
    bundles = loader.bundles(may_batch_late=len(steps.sizes(range(len(steps)))[1]) < 2)

    def blocks() -> Iterator[Arrays]:
        epoch, first = progress.next_start(0)
        wanted, taken = range(first, len(steps)), 0
        with closing(loader.blocks(bundles, steps, epoch, wanted)) as all_blocks:
            for block in all_blocks:
                is_past_peek = taken == peek_steps(wanted) * options.batch_size
                yield [np.array(epoch + 1 if is_past_peek else 0), *_arrays(block)]
                # The rows of a short batch count as a whole one's.
                taken += block.count * (
                    block.size if bundles.is_batched_late else options.batch_size
                )

    graph = Graph(bundles, options.batch_size, options.drop_remainder)
    dataset = graph.dataset(blocks, lambda next_epoch: progress.start_at(0, next_epoch, 0))
    if not step:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(steps)))
    settings, policies = tf.data.Options(), tf.data.experimental.AutoShardPolicy
    # Every worker has the same order, so a strategy can give each its part of every batch.
    settings.experimental_distribute.auto_shard_policy = (
        policies.OFF if steps.num_shards > 1 else policies.DATA
    )
    # It would read on past a peek.
    settings.experimental_optimization.inject_prefetch = False
    dataset = dataset.with_options(settings)
    dataset.__class__ = _extended(dataset.__class__)
    dataset.plan, dataset.levels = loader.plan, loader.plan.levels
    dataset._loader, dataset._steps, dataset._progress = loader, steps, progress
    # The data is kept alive here and not in `blocks`, which TensorFlow never lets go of.
    dataset._data = keeps_alive
    if loader.shuffles:
        mark_as_shuffled(dataset)
    return dataset


class _Batches:
    _loader: Loader
    _steps: Any
    _progress: Progress

    def __repr__(self) -> str:
        return self._loader.text(self._steps)

    def cardinality(self) -> tf.Tensor:
        """Return the length of a whole epoch, even if the first starts late.

        Keras asks only once.
        """
        return tf.constant(len(self._steps), tf.int64)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch, counting from 0."""
        self._progress.set_epoch(0, epoch)


@cache
def _extended(kind: type) -> type:
    """tf.data keeps its classes private, so this extends whichever a dataset has."""
    own = {name: vars(_Batches)[name] for name in ("__repr__", "cardinality", "set_epoch")}
    return type("Batches", (kind,), own)


def _arrays(block: Block) -> Arrays:
    """Return the count and size of the batches, then each bundle's values and splits.

    Bytes take two arrays, their content and its offsets. A sparse vector's indices come last.
    """
    arrays = [np.array(block.count), np.array(block.size)]
    for values in block.values:
        if isinstance(values.flat, pa.Array):
            content, offsets = bytes_and_offsets(values.flat)
            arrays += [content[offsets[0] : offsets[-1]], offsets - offsets[0]]
        else:
            arrays.append(values.flat)
        arrays += values.splits if values.indices is None else [*values.splits, values.indices]
    return arrays
