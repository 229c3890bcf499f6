"""Arrow arrays of tensors: from NumPy's, and from a row's values end to end."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import list_array, offsets_from_lengths
from sparktfrecord.codec.flatten import Leaf
from sparktfrecord.schema.tensors import Shape


def from_numpy(array: np.ndarray, from_pandas: bool | None = None) -> pa.Array:
    """Make a column of tensors from an array whose first axis is the rows."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return as_tensors(pa.array(array.ravel(), from_pandas=from_pandas), array.shape[1:], len(array))


def from_numpy_rows(rows: Sequence[np.ndarray | None]) -> pa.Array:
    """Return lists of tensors, since rows may differ in their first size."""
    lengths = np.array([0 if row is None else len(row) for row in rows])
    present = np.array([row is not None for row in rows])
    items = from_numpy(np.concatenate([row for row in rows if row is not None]))
    return list_array(offsets_from_lengths(lengths), items, None if present.all() else present)


def as_tensors(
    values: pa.Array, shape: Sequence[int], rows: int, present: np.ndarray | None = None
) -> pa.Array:
    """Make a column of tensors. `values` has the values of only the rows that are present."""
    size, data_type = math.prod(shape), pa.fixed_shape_tensor(values.type, shape)
    if present is not None:
        is_there = np.repeat(present, size)
        values = values.take(pa.array(np.cumsum(is_there) - 1, mask=~is_there))
    buffers = [None if present is None else pa.array(present).buffers()[1]]
    storage = pa.Array.from_buffers(data_type.storage_type, rows, buffers, children=[values])
    return pa.ExtensionArray.from_storage(data_type, storage)


def shaped_array(leaf: Leaf, shape: Shape, as_lists: bool) -> pa.Array:
    """Give each row's values a shape that they are known to fill: as tensors, or nested lists."""
    values, starts = leaf.values, leaf.row_starts()[-1]
    if not shape:
        rows = np.cumsum(np.diff(starts)) - 1
        return values if leaf.present is None else values.take(pa.array(rows, mask=~leaf.present))
    inner = [size or 0 for size in shape[1:]]
    if not as_lists and shape[0] is not None:
        return as_tensors(values, [shape[0], *inner], len(starts) - 1, leaf.present)
    if as_lists:
        for size in reversed(inner):
            values = list_array(np.arange(0, len(values) + 1, size), values, None)
    elif inner:
        values = as_tensors(values, inner, len(values) // math.prod(inner))
    return list_array(starts // math.prod(inner), values, leaf.present)
