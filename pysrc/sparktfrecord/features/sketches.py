"""Summaries of a stream of values that merge, and take the same memory however long it is."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.arguments import import_extra
from sparktfrecord.codec.kernels.hashes import hash_words
from sparktfrecord.features.moments import Moments, runs_in
from sparktfrecord.features.vocabulary import hashed

datasketches = import_extra("datasketches", "statistics")

# With up to this many distinct values, counts and quantiles are exact.
EXACT_VALUES = 1000

_KEPT_HASHES = 1 << 14
_COUNTED_VALUES_LOG2 = 12
_LONGEST_COUNTED_BYTES = 1024
_QUANTILE_SIZE = 1000


class Counts:
    """How many distinct values there are, and how often the commonest come.

    DataSketches' own distinct counters take one value in each call from Python, which is too slow.
    So this keeps the least hashes, as its theta sketch does, but a batch at a time.
    """

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)
        self._frequent = datasketches.frequent_strings_sketch(_COUNTED_VALUES_LOG2)

    def __getstate__(self) -> tuple[np.ndarray, bytes]:
        return self._hashes, self._frequent.serialize()

    def __setstate__(self, state: tuple[np.ndarray, bytes]) -> None:
        self._hashes, self._frequent = (
            state[0],
            datasketches.frequent_strings_sketch.deserialize(state[1]),
        )

    def add_numbers(self, distinct: np.ndarray, counts: np.ndarray) -> None:
        """`distinct` is int64 or float64. Each is counted under its `repr`."""
        hash_words(distinct.view(np.int64), hashes := np.empty(len(distinct), np.int64))
        self._keep(hashes.view(np.uint64))
        chosen = self._worth_counting(counts)
        self._count(map(repr, distinct[chosen].tolist()), counts[chosen])

    def add_bytes(self, values: pa.Array, is_text: bool) -> None:
        """Only text is counted by value, and only if it is short."""
        if is_text:
            values, counts = pc.value_counts(values).flatten()
        _, offsets, hashes = hashed(values)
        self._keep(hashes.view(np.uint64))
        if is_text:
            counts = np.where(np.diff(offsets) <= _LONGEST_COUNTED_BYTES, counts.to_numpy(), 0)
            chosen = self._worth_counting(counts)
            texts = values.take(chosen).cast(pa.large_binary()).to_pylist()
            self._count((text.decode(errors="replace") for text in texts), counts[chosen])

    def add(self, other: "Counts") -> None:
        self._keep(other._hashes)
        self._frequent.merge(other._frequent)

    @property
    def distinct(self) -> int:
        if len(self._hashes) < _KEPT_HASHES:
            return len(self._hashes)
        return round((_KEPT_HASHES - 1) * 2.0**64 / float(self._hashes[-1]))

    @property
    def is_exact(self) -> bool:
        return len(self._hashes) <= EXACT_VALUES

    def commonest(self) -> list[tuple[str, int]]:
        """Return values with their counts, the most frequent first. No count is too high."""
        items = self._frequent.get_frequent_items(
            datasketches.frequent_items_error_type.NO_FALSE_NEGATIVES
        )
        pairs = [(value, least) for value, _, least, _ in items]
        return sorted(pairs, key=lambda pair: (-pair[1], pair[0]))

    def _keep(self, hashes: np.ndarray) -> None:
        if len(self._hashes) == _KEPT_HASHES:
            hashes = hashes[hashes < self._hashes[-1]]
        ordered = np.sort(np.concatenate([self._hashes, hashes]))
        self._hashes = runs_in(ordered)[0][:_KEPT_HASHES].copy()

    def _worth_counting(self, counts: np.ndarray) -> np.ndarray:
        """Among many distinct values, one that comes once in a batch is not common."""
        chosen = np.flatnonzero(counts > (0 if self.is_exact else 1))
        if len(chosen) <= EXACT_VALUES:
            return chosen
        return chosen[np.argpartition(-counts[chosen], EXACT_VALUES)[:EXACT_VALUES]]

    def _count(self, values: Iterable[str], counts: np.ndarray) -> None:
        for value, count in zip(values, counts.tolist(), strict=True):
            self._frequent.update(value, count)


class Numbers:
    """The moments, the bounds and the quantiles of finite numbers."""

    def __init__(self) -> None:
        self.zeros, self._moments = 0, Moments()
        self.least, self.greatest = math.inf, -math.inf
        self.counts = Counts()
        self._quantiles = datasketches.kll_doubles_sketch(_QUANTILE_SIZE)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_quantiles": self._quantiles.serialize()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state, _quantiles=datasketches.kll_doubles_sketch.deserialize(state["_quantiles"])
        )

    @property
    def count(self) -> int:
        return int(self._moments.count)

    @property
    def mean(self) -> float:
        return float(self._moments.mean)

    def add_sorted(self, ordered: np.ndarray) -> None:
        """Add sorted values, which show their repeats and go into the sketch four times as fast."""
        if not len(ordered):
            return
        distinct, counts = runs_in(ordered)
        self.counts.add_numbers(distinct, counts)
        self.zeros += int(ordered.searchsorted(0, "right") - ordered.searchsorted(0))
        floats = ordered.astype(np.float64, copy=False)
        self._quantiles.update(floats)
        self._add_moments(Moments.of(floats), float(floats[0]), float(floats[-1]))

    def add(self, other: "Numbers") -> None:
        if other.count:
            self.zeros += other.zeros
            self.counts.add(other.counts)
            self._quantiles.merge(other._quantiles)
            self._add_moments(other._moments, other.least, other.greatest)

    def deviation(self, lost_degrees: int = 1) -> float | None:
        degrees = self.count - lost_degrees
        return math.sqrt(self._moments.squares / degrees) if degrees > 0 else None

    def distribution(self) -> tuple[np.ndarray, np.ndarray]:
        """Return values in order, and how many each stands for."""
        if self.counts.is_exact:
            pairs = sorted((float(value), count) for value, count in self.counts.commonest())
            values, counts = [value for value, _ in pairs], [count for _, count in pairs]
            return np.array(values, np.float64), np.array(counts, np.int64)
        # After a merge, the sketch's iterator can give wrong weights. Its ranks stay right.
        kept = sorted({value for value, _ in self._quantiles})
        ranks = np.array(self._quantiles.get_cdf(kept, inclusive=True)[:-1])
        return np.array(kept), np.diff(np.rint(ranks * self.count).astype(np.int64), prepend=0)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """Between two values, interpolate as R and NumPy do by default."""
        values, weights = self.distribution()
        places, ends = shares * (self.count - 1), np.cumsum(weights)
        below, above = (
            values[ends.searchsorted(whole(places), "right")] for whole in (np.floor, np.ceil)
        )
        # Halved, since the gap between two finite doubles may not be finite.
        found = 2 * (below / 2 + (above / 2 - below / 2) * (places - np.floor(places)))
        return np.select([shares == 0, shares == 1], [self.least, self.greatest], found)

    def _add_moments(self, moments: Moments, least: float, greatest: float) -> None:
        self._moments.add(moments)
        self.least, self.greatest = min(self.least, least), max(self.greatest, greatest)
