"""Nested Arrow columns as flat leaves, one for each feature of the layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import list_parts, offsets_from_lengths, validity, without_views
from sparktfrecord.codec.vectors import Vectors
from sparktfrecord.errors import DataLossError
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.profile import Extent, Profile, extent_of
from sparktfrecord.schema.types import VECTOR, permutation_of


@dataclass
class Leaf:
    """One feature over a batch of rows."""

    values: pa.Array
    # Which rows have the feature; None if all do.
    present: np.ndarray | None
    # For each level of arrays, outermost first, where each array starts in the next level.
    offsets: tuple[np.ndarray, ...]
    vector_size: Extent = None

    def row_starts(self) -> list[np.ndarray]:
        """Return, for each level of arrays, where each row starts among that level's items."""
        return list(accumulate(self.offsets, lambda outer, inner: inner[outer]))

    def row_of(self, index: int) -> int:
        """Return the row that one of the values lies in."""
        return (
            int(self.row_starts()[-1].searchsorted(index, "right")) - 1 if self.offsets else index
        )

    def profile(self, rows: int) -> Profile:
        extents = [
            extent_of(sizes if level or self.present is None else sizes[self.present])
            for level, sizes in enumerate(map(np.diff, self.offsets))
        ]
        present = rows if self.present is None else int(np.count_nonzero(self.present))
        return Profile(present, extents, vector_size=self.vector_size)


def flatten(array: pa.Array, column: Column, may_split: bool = True) -> Iterator[Leaf]:
    """Yield a leaf for each of `column.features`. With `may_split` it can raise BatchTooLarge."""
    flattener = _Flattener(column, len(array), may_split and len(array) > 1)
    return flattener.leaves(array, column.type, None, ())


def null_in_array(column: str) -> DataLossError:
    return DataLossError(
        f'Column "{column}" has a null inside an array or map, which TFRecord cannot hold '
        "(only float arrays can, as NaN). Fill or remove those nulls first."
    )


def plain(array: pa.Array) -> pa.Array:
    """Undo the encodings that change how values are stored but not what they are."""
    if isinstance(array, pa.ExtensionArray):
        return _with_axes_in_order(array) if permutation_of(array.type) else plain(array.storage)
    if isinstance(array, pa.RunEndEncodedArray):
        return plain(pc.run_end_decode(array))
    return array


def _with_axes_in_order(tensors: pa.ExtensionArray) -> pa.Array:
    storage, size = tensors.storage, tensors.type.storage_type.list_size
    places = np.arange(len(storage) * size).reshape(len(storage), *tensors.type.shape)
    axes = [0, *(axis + 1 for axis in permutation_of(tensors.type) or ())]
    items = storage.values.take(places.transpose(axes).ravel() + storage.offset * size)
    return pa.FixedSizeListArray.from_arrays(items, size, mask=storage.is_null())


def dictionary_values(array: pa.DictionaryArray) -> pa.Array:
    labels = without_views(plain(array.dictionary))
    # Repeating a label can pass the 2 GB that small offsets reach.
    if labels.type in (pa.string(), pa.binary()):
        labels = labels.cast(pa.large_string() if labels.type == pa.string() else pa.large_binary())
    return labels.take(array.indices)


@dataclass
class _Flattener:
    column: Column
    rows: int
    may_split: bool

    def leaves(
        self,
        array: pa.Array,
        data_type: pa.DataType,
        present: np.ndarray | None,
        offsets: tuple[np.ndarray, ...],
    ) -> Iterator[Leaf]:
        array = plain(array)
        if isinstance(array, pa.DictionaryArray) and not pa.types.is_dictionary(data_type):
            array = dictionary_values(array)
        if not offsets:
            present = validity(array)
        if not pa.types.is_nested(data_type):
            yield Leaf(array, present, offsets)
        elif offsets and array.null_count:
            raise null_in_array(self.column.name)
        elif data_type == VECTOR:
            yield from self._vector_leaves(array, present, offsets)
        elif pa.types.is_struct(data_type):
            yield from self._struct_leaves(array, data_type, present, offsets)
        else:
            if pa.types.is_map(data_type):
                array = array.view(pa.list_(array.type.field(0)))
            lengths, items = list_parts(array)
            inner_offsets = (*offsets, offsets_from_lengths(lengths))
            yield from self.leaves(items, data_type.field(0).type, present, inner_offsets)

    def _struct_leaves(
        self,
        array: pa.Array,
        data_type: pa.DataType,
        present: np.ndarray | None,
        offsets: tuple[np.ndarray, ...],
    ) -> Iterator[Leaf]:
        leaves = [
            leaf
            for member, field in zip(array.flatten(), data_type, strict=True)
            for leaf in self.leaves(member, field.type, present, offsets)
        ]
        yield from leaves
        if not offsets:
            needs_marker = np.ones(self.rows, bool) if present is None else present.copy()
            for leaf in leaves:
                needs_marker &= False if leaf.present is None else ~leaf.present
            no_items = np.zeros(self.rows + 1, np.int64)
            yield Leaf(pa.array([], pa.int64()), needs_marker, (no_items,))

    def _vector_leaves(
        self, array: pa.Array, present: np.ndarray | None, offsets: tuple[np.ndarray, ...]
    ) -> Iterator[Leaf]:
        vectors = Vectors(array, self.column.name)
        parts = vectors.sparse() if self.column.sparse else [vectors.dense(self.may_split)]
        for part in parts:
            (leaf,) = self.leaves(part, part.type, present, offsets)
            leaf.vector_size = vectors.size_extent() if self.column.sparse else None
            yield leaf
