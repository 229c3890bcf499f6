"""Spark ML vectors, whose rows are each dense or sparse, as plain arrays and back."""

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import list_array, list_parts, offsets_from_lengths, validity
from sparktfrecord.errors import LimitError, SchemaError
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.schema.profile import Extent, extent_of
from sparktfrecord.schema.types import VECTOR

_SPARSE, _DENSE = 0, 1
_MAX_DENSE_VALUES_PER_BATCH = 1 << 22


class BatchTooLarge(Exception):
    """Made dense, these rows would take too much memory at once. Try fewer."""


class Vectors:
    """An array of vectors, taken apart."""

    def __init__(self, array: pa.Array, column: str) -> None:
        forms, sizes, indices, values = array.flatten()
        self._column = column
        self._present = validity(array)
        self._lengths, flat_values = list_parts(values)
        self._values = flat_values.to_numpy(zero_copy_only=False)
        self._is_sparse = forms.fill_null(_DENSE).to_numpy() == _SPARSE
        self._sizes = np.where(self._is_sparse, sizes.fill_null(0).to_numpy(), self._lengths)
        index_counts, flat_indices = list_parts(indices)
        self._indices = flat_indices.fill_null(-1).to_numpy()
        if (
            not np.array_equal(index_counts, self._lengths * self._is_sparse)
            or (self._sizes < 0).any()
            or (self._indices < 0).any()
            or (self._indices >= np.repeat(self._sizes, index_counts)).any()
        ):
            raise SchemaError(
                f'Column "{column}" holds a sparse vector whose indices do not fit its size or '
                "its values. Rebuild the vector."
            )

    def size_extent(self) -> Extent:
        return extent_of(self._sizes if self._present is None else self._sizes[self._present])

    def dense(self, may_split: bool) -> pa.Array:
        offsets = offsets_from_lengths(self._sizes)
        values = self._values
        if self._is_sparse.any():
            if may_split and offsets[-1] > _MAX_DENSE_VALUES_PER_BATCH:
                raise BatchTooLarge
            if 4 * offsets[-1] > MAX_RECORD_BYTES:
                raise LimitError(
                    f'Made dense, a vector of column "{self._column}" would pass the limit of '
                    f"{MAX_RECORD_BYTES:,} bytes for a record. Make it shorter, or write it "
                    'with vectors = "sparse".'
                )
            values = np.zeros(offsets[-1])
            values[np.repeat(offsets[:-1], self._lengths) + self._positions()] = self._values
        return list_array(offsets, pa.array(values), self._present)

    def sparse(self) -> tuple[pa.Array, pa.Array]:
        """Return indices and values. Dense rows give up their zeros."""
        kept = np.repeat(self._is_sparse, self._lengths) | (self._values != 0)
        offsets = offsets_from_lengths(kept)[offsets_from_lengths(self._lengths)]
        return (
            list_array(offsets, pa.array(self._positions()[kept], pa.int32()), self._present),
            list_array(offsets, pa.array(self._values[kept]), self._present),
        )

    def _positions(self) -> np.ndarray:
        """Return each stored value's place in its vector."""
        row_starts = offsets_from_lengths(self._lengths)[:-1]
        positions = np.arange(len(self._values)) - np.repeat(row_starts, self._lengths)
        positions[np.repeat(self._is_sparse, self._lengths)] = self._indices
        return positions


def vector_array(values: pa.Array, indices: pa.Array | None = None, size: int = 0) -> pa.Array:
    """Build dense vectors from arrays of values, or sparse ones given `indices` and `size`."""
    rows = len(values)
    if indices is None:
        form, sizes = _DENSE, pa.nulls(rows, pa.int32())
        indices = pa.nulls(rows, VECTOR.field("indices").type)
    else:
        form, sizes = _SPARSE, pa.array(np.full(rows, size, np.int32))
    members = [pa.array(np.full(rows, form, np.int8)), sizes, indices, values]
    return pa.StructArray.from_arrays(members, fields=list(VECTOR), mask=values.is_null())
