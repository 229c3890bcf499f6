"""Padding and cutting rows of varying length."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import address, allocate_huge, offsets_from_lengths
from sparktfrecord.codec.kernels.rows import copy_runs
from sparktfrecord.features.tensors import Tensor

Flat: TypeAlias = np.ndarray | pa.Array


def padded(
    flat: Flat,
    splits: list[np.ndarray],
    tensor: Tensor,
    batch_size: int,
    check_count: Callable[[int], None],
) -> tuple[Flat, list[np.ndarray]]:
    """Give each row the length that `pad` sets, or else that of the longest in its batch.

    Returns the values, and the splits of each level. `check_count` hears how many values there
    will be, before they take any room.
    """
    unit, rows = math.prod(tensor.inner_shape), len(splits[0]) - 1
    starts, sizes = splits[0][:-1], np.diff(splits[0])
    batch_bounds = np.append(np.arange(0, rows, batch_size), rows)
    if isinstance(tensor.pad, int):
        kept = np.minimum(sizes, tensor.pad)
        starts, sizes = starts + (sizes - kept) if tensor.keeps_end else starts, kept
        new_splits = [np.arange(rows + 1) * tensor.pad]
    else:
        new_splits = [_as_long_as_longest(sizes, batch_bounds)]
    for level in splits[1:]:
        check_count(int(new_splits[-1][-1]))
        # The arrays that padding adds are empty.
        starts, sizes = (
            _spread(items, starts, sizes, new_splits[-1], 1, 0)
            for items in (level[:-1], np.diff(level))
        )
        batch_bounds = new_splits[-1][batch_bounds]
        new_splits.append(_as_long_as_longest(sizes, batch_bounds))
    check_count(int(new_splits[-1][-1]) * unit)
    if isinstance(flat, np.ndarray):
        return _spread(flat, starts, sizes, new_splits[-1], unit, tensor.pad_value or 0), new_splits
    places = _spread(np.arange(len(flat)), starts, sizes, new_splits[-1], unit, len(flat))
    with_padding = pa.concat_arrays([flat, pa.array([tensor.pad_value or b""], flat.type)])
    return with_padding.take(places), new_splits


def _as_long_as_longest(sizes: np.ndarray, batch_bounds: np.ndarray) -> np.ndarray:
    # A batch with no items gets any length, and repeats it no times.
    longest = np.maximum.reduceat(np.append(sizes, 0), batch_bounds[:-1])
    return offsets_from_lengths(np.repeat(longest, np.diff(batch_bounds)))


def _spread(
    items: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    splits: np.ndarray,
    unit: int,
    padding: float,
) -> np.ndarray:
    """Put each run of items at the start of its split. Runs count in `unit` items."""
    items, spread = (
        np.ascontiguousarray(items),
        allocate_huge(int(splits[-1]) * unit, items.dtype.type),
    )
    spread.fill(padding)
    starts, sizes = (np.array(one, np.int64) for one in (starts, sizes))
    copy_runs(address(items), starts, sizes, address(spread), splits, unit * items.itemsize)
    return spread
