"""The tf.data side: blocks of arrays in, batches of tensors out.

Python is called once for a block. Cutting it into batches is left to TensorFlow, which does
that in microseconds and without the GIL.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sparktfrecord.codec.buffers import numpy_type
from sparktfrecord.features.tensors import Spec
from sparktfrecord.training.bundles import Bundles

Arrays = list[np.ndarray]

_BLOCKS_AT_ONCE, _LATE_BLOCKS_AT_ONCE = 2, 4

# AutoGraph has nothing to convert here, and takes a second to find that out.
as_written = tf.autograph.experimental.do_not_convert


class _Variable(NamedTuple):
    """A block's worth of a tensor whose rows differ in length."""

    values: tf.Tensor
    splits: tuple[tf.Tensor, ...]
    indices: tf.Tensor | None


class Graph:
    def __init__(self, bundles: Bundles, batch_size: int, drops_remainder: bool) -> None:
        self._bundles, self._tensors = bundles, bundles.specs
        self._batch_size, self._drops_remainder = batch_size, drops_remainder
        is_static = drops_remainder and not bundles.is_batched_late
        self._static_batch_size = batch_size if is_static else None
        self._is_one_batch = bundles.is_batched_late or bundles.block_rows == batch_size

    def dataset(
        self, blocks: Callable[[], Iterator[Arrays]], on_taking: Callable[[int], object]
    ) -> tf.data.Dataset:
        """`blocks` yields, for each block, a mark, its count of batches and their size, then its
        arrays. `on_taking` gets any mark above 0 when that block's first batch is asked for.
        """
        # from_generator closes an abandoned epoch for us but is slow with many tensors,
        # so only a ticket passes through it.
        waiting: dict[int, Arrays] = {}
        numbers = itertools.count()

        def tickets() -> Iterator[int]:
            for arrays in blocks():
                waiting[ticket := next(numbers)] = arrays
                yield ticket

        dtypes = [tf.int64] * 3
        for members in self._bundles.members:
            dtypes += self._dtypes(self._tensors[members[0]])

        @as_written
        def unpack(ticket: tf.Tensor) -> Any:
            arrays = iter(tf.numpy_function(lambda key: waiting.pop(int(key)), [ticket], dtypes))
            mark, count, size = (tf.reshape(next(arrays), []) for _ in range(3))
            leading = [size] if self._is_one_batch else [count, size]
            bundles = (self._whole_block(one, arrays, leading) for one in self._bundles.members)
            return mark, count, size, tuple(bundles)

        @as_written
        def take(mark: tf.Tensor, count: tf.Tensor, size: tf.Tensor, bundles: Any) -> Any:
            def tell() -> Any:
                return tf.numpy_function(lambda own: bool(on_taking(int(own))), [mark], tf.bool)

            tf.cond(mark > 0, tell, lambda: False)
            return self._batches(count, size, self._unbundled(bundles))

        dataset = tf.data.Dataset.from_generator(
            tickets, output_signature=tf.TensorSpec([], tf.int64)
        )
        # Only this step runs ahead of what is taken.
        ahead = _LATE_BLOCKS_AT_ONCE if self._bundles.is_batched_late else _BLOCKS_AT_ONCE
        dataset = dataset.map(unpack, ahead, deterministic=True)
        if self._bundles.is_batched_late:
            return dataset.map(take).unbatch().batch(self._batch_size, self._drops_remainder)
        return dataset.map(take) if self._is_one_batch else dataset.flat_map(take)

    def _dtypes(self, tensor: Spec) -> list[tf.DType]:
        values = [tf.uint8, tf.int64] if tensor.has_bytes else [numpy_type(tensor.type)]
        return values + [tf.int64] * (tensor.ragged_rank + (tensor.sparse_size is not None))

    def _unbundled(self, bundles: Sequence[Any]) -> list[Any]:
        """This comes last, since each tensor that passes between steps takes a while to trace."""
        parts: dict[int, Any] = {}
        for members, bundle in zip(self._bundles.members, bundles, strict=True):
            parts.update(zip(members, tf.unstack(bundle) if members[1:] else [bundle], strict=True))
        return [parts[position] for position in range(len(parts))]

    def _batches(self, count: tf.Tensor, size: tf.Tensor, parts: Sequence[Any]) -> Any:
        dense = [part for part in parts if not isinstance(part, _Variable)]

        @as_written
        def finish(index: Any, *own_dense: tf.Tensor) -> Any:
            remaining = iter(own_dense)
            return self._bundles.structured(
                [
                    self._finished(tensor, _cut(part, index * size, size))
                    if isinstance(part, _Variable)
                    else next(remaining)
                    for tensor, part in zip(self._tensors, parts, strict=True)
                ]
            )

        if self._is_one_batch:
            return finish(0, *dense)
        if len(dense) == len(parts):
            return tf.data.Dataset.from_tensor_slices(self._bundles.structured(dense))
        return tf.data.Dataset.from_tensor_slices((tf.range(count), *dense)).map(finish)

    def _whole_block(
        self, members: list[int], arrays: Iterator[tf.Tensor], leading: list[Any]
    ) -> Any:
        tensor, values = self._tensors[members[0]], next(arrays)
        if tensor.has_bytes:
            values = _strings(values, tf.reshape(next(arrays), [-1]))
        if not tensor.ragged_rank:
            shape = [*leading[:-1], self._static_batch_size or leading[-1], *tensor.inner_shape]
            return tf.reshape(values, [len(members), *shape] if members[1:] else shape)
        splits = tuple(tf.reshape(next(arrays), [-1]) for _ in range(tensor.ragged_rank))
        indices = None if tensor.sparse_size is None else tf.reshape(next(arrays), [-1])
        return _Variable(tf.reshape(values, [-1, *tensor.inner_shape]), splits, indices)

    def _finished(self, tensor: Spec, part: _Variable) -> Any:
        rows = self._static_batch_size
        splits = [tf.ensure_shape(part.splits[0], [rows and rows + 1]), *part.splits[1:]]
        if tensor.is_padded:
            counts = [tf.size(level, tf.int64) - 1 for level in splits]
            sizes = [
                size or level[-1] // tf.maximum(count, 1)
                for size, level, count in zip(tensor.shape, splits, counts, strict=False)
            ]
            return tf.reshape(part.values, [rows or counts[0], *sizes, *tensor.inner_shape])
        ragged = tf.RaggedTensor.from_nested_row_splits(part.values, splits, validate=False)
        if tensor.sparse_size is None:
            return ragged
        places = tf.stack([ragged.value_rowids(), part.indices], axis=1)
        return tf.SparseTensor(places, part.values, [ragged.nrows(), tensor.sparse_size])


def _strings(content: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Cut bytes into strings with no Python objects, and so without the GIL."""
    # A serialized tensor ends with its content.
    joined = tf.io.serialize_tensor(content)
    header_size = tf.cast(tf.strings.length(joined), tf.int64) - offsets[-1]
    return tf.strings.substr(joined, offsets[:-1] + header_size, offsets[1:] - offsets[:-1])


def _cut(block: _Variable, start: Any, rows: tf.Tensor) -> _Variable:
    end, splits = start + rows, []
    for level in block.splits:
        own = level[start : end + 1]
        start, end = own[0], own[-1]
        splits.append(own - start)
    indices = None if block.indices is None else block.indices[start:end]
    return _Variable(block.values[start:end], tuple(splits), indices)
