"""The order of rows: a pure function of the seed, the epoch and the step.

Rows are numbered through all files in their listed order. Resuming, sharding and sampling all
fall out of that function, and none keeps a stream's state.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from sparktfrecord.codec.buffers import offsets_from_lengths
from sparktfrecord.codec.kernels.hashes import shuffle
from sparktfrecord.errors import ArgumentError

# The rows that are shuffled together, as ranges of row numbers: each a first and an end.
Window = np.ndarray

# Bucketing sorts this many batches at a time: enough to match lengths, few enough to vary.
_BATCHES_PER_SORT = 64
_ROWS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Draws:
    """Unlike NumPy's generators, these draws are the same in every version."""

    key: tuple[object, ...]

    def of(self, *purpose: object) -> "Draws":
        return Draws((*self.key, *purpose))

    @property
    def word(self) -> int:
        return int.from_bytes(hashlib.sha256(repr(self.key).encode()).digest()[:7], "little")

    def shuffle(self, values: np.ndarray) -> np.ndarray:
        shuffle(values, self.word)
        return values

    def permutation(self, count: int) -> np.ndarray:
        return self.shuffle(np.arange(count, dtype=row_type(count)))


def row_type(total: int) -> type:
    return np.uint32 if total < 1 << 32 else np.int64


@dataclass(frozen=True)
class Steps:
    """Deals an epoch's positions to shards. A global step takes the next batch for each."""

    rows: int
    batch_size: int
    num_shards: int
    shard_index: int
    drops_remainder: bool

    @cached_property
    def _division(self) -> tuple[int, list[int]]:
        """The number of full global steps, and the number of rows in each step after those."""
        size, shards = self.batch_size * self.num_shards, self.num_shards
        full, rest = divmod(self.rows, size)
        if self.drops_remainder or not rest:
            return full, []
        if rest >= shards:
            return full, [rest]
        # Too few are left to give each shard one, so the last two steps share their rows.
        if not full or size + rest < 2 * shards:
            raise ArgumentError(
                f"{self.rows:,} rows cannot give {shards} shards the same number of batches of "
                f"{self.batch_size}. Use fewer shards, larger batches or `drop_remainder`."
            )
        return full - 1, [-(-(size + rest) // 2), (size + rest) // 2]

    def __len__(self) -> int:
        return self._division[0] + len(self._division[1])

    @property
    def own_rows(self) -> int:
        return self._division[0] * self.batch_size + sum(size for _, size in self._last_batches)

    @cached_property
    def _last_batches(self) -> list[tuple[int, int]]:
        """The first position and the size of this shard's batches after the full steps."""
        (full, rest), shards, index = self._division, self.num_shards, self.shard_index
        start, batches = full * self.batch_size * shards, []
        for rows in rest:
            first, last = rows * index // shards, rows * (index + 1) // shards
            batches.append((start + first, last - first))
            start += rows
        return batches

    def sizes(self, steps: range) -> tuple[int, list[int]]:
        """Return how many of some steps are full, and the size of each of the others."""
        full = self._division[0]
        others = [size for at, (_, size) in enumerate(self._last_batches, full) if at in steps]
        return len(steps) - len(others), others

    def own(self, order: np.ndarray, steps: range) -> np.ndarray:
        """Return this shard's rows in some steps."""
        full, shape = self._division[0], (self.num_shards, self.batch_size)
        by_step = order[: full * shape[0] * shape[1]].reshape(full, *shape)
        parts = [
            by_step[steps.start : min(full, steps.stop) : steps.step, self.shard_index].ravel()
        ]
        last = enumerate(self._last_batches, full)
        parts += [order[start : start + size] for at, (start, size) in last if at in steps]
        is_all = self.num_shards == steps.step == 1
        first = steps.start * self.batch_size
        return order[first : first + sum(map(len, parts))] if is_all else np.concatenate(parts)

    def own_before(self, position: int, steps: range) -> int:
        """Count those of `own` that come before a position in the epoch."""
        full, size = self._division[0], self.batch_size
        step, offset = divmod(position, size * self.num_shards)
        count = size * len(range(steps.start, min(step, full, steps.stop), steps.step))
        if step < full and step in steps:
            count += min(size, max(0, offset - self.shard_index * size))
        last = enumerate(self._last_batches, full)
        return count + sum(
            min(own, max(0, position - start)) for at, (start, own) in last if at in steps
        )


@dataclass(frozen=True)
class Sampling:
    """Each epoch takes a set number of rows from each group, repeating them if it must."""

    # The group of each row of the data.
    groups: np.ndarray
    weights: Sequence[float]

    def drawn(self, rows: np.ndarray, draws: Draws) -> np.ndarray:
        """Return as many rows, in order."""
        groups = self.groups[rows]
        sizes = np.bincount(groups, minlength=len(self.weights))
        shares = np.cumsum(np.where(sizes > 0, self.weights, 0.0))
        counts = np.diff(np.rint(shares / shares[-1] * len(rows)).astype(np.int64), prepend=0)
        by_group = rows[np.argsort(groups, kind="stable")]
        parts = [
            np.resize(draws.of(group).shuffle(by_group[first:last]), counts[group])
            for group, (first, last) in enumerate(pairwise(offsets_from_lengths(sizes).tolist()))
        ]
        return np.sort(np.concatenate(parts))


@dataclass(frozen=True)
class Selection:
    """The rows of one side of a split, kept as bits."""

    total: int
    count: int
    bits: np.ndarray | None = None

    @staticmethod
    def of(mask: np.ndarray) -> "Selection":
        return Selection(len(mask), int(np.count_nonzero(mask)), np.packbits(mask))

    def rows(self) -> np.ndarray:
        if self.bits is None:
            return np.arange(self.total, dtype=row_type(self.total))
        rows: np.ndarray = np.empty(self.count, row_type(self.total))
        done = 0
        for first in range(0, self.total, _ROWS_AT_ONCE):
            found = np.flatnonzero(np.unpackbits(self.bits[first // 8 :][: _ROWS_AT_ONCE // 8]))
            rows[done : (done := done + len(found))] = found + first
        return rows


def in_windows(rows: np.ndarray, windows: Sequence[Window]) -> tuple[np.ndarray, list[int]]:
    """Put sorted rows in the order of their windows. Return those, and the windows' bounds."""
    if len(windows) == 1:
        return rows, [0, len(rows)]
    order, bounds = np.empty_like(rows), [0]
    for window in windows:
        done = bounds[-1]
        for first, last in rows.searchsorted(window.astype(rows.dtype)).tolist():
            order[done : (done := done + last - first)] = rows[first:last]
        bounds.append(done)
    assert bounds[-1] == len(rows), "the windows must cover each row once"
    return order, bounds


def bucket(rows: np.ndarray, lengths: np.ndarray, size: int, draws: Draws | None) -> None:
    """Move rows of similar length into the same steps of `size`. Any rest stays at the end."""
    whole = rows[: len(rows) - len(rows) % size]
    for number, group in enumerate(_parts(whole, size * _BATCHES_PER_SORT)):
        by_step = group[np.argsort(lengths[group], kind="stable")].reshape(-1, size)
        group[:] = (
            by_step[draws.of(number).permutation(len(by_step))] if draws else by_step
        ).ravel()


def _parts(values: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (values[first : first + size] for first in range(0, len(values), size))
