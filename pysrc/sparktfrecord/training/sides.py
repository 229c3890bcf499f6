"""Which rows are held out for validation: by a hash of their values, or by a condition."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.row_hashes import mixed, row_hashes
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.source import Source
from sparktfrecord.threads import prefetched_map
from sparktfrecord.training.order import Draws, Selection
from sparktfrecord.training.streamed import in_order

# 2**64 over the golden ratio. Its multiples fall evenly, however many are taken.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROWS_SORTED_AT_ONCE, _MAX_SORTS = 1 << 21, 16


@dataclass(frozen=True)
class HashSplit:
    columns: tuple[str, ...]
    share: float
    seed: int
    # Whether rows with the same values in `columns` stay together.
    keeps_groups: bool
    # A row is held out if its draw is below this. None until the rows have been seen.
    bound: int | None = None

    def draws(self, hashes: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        """`repeats` says how many identical rows come before each, so that they split too."""
        draws = mixed(hashes + Draws(("split", self.seed)).word).view(np.uint64)
        return draws + repeats.astype(np.uint64) * _GOLDEN

    def applied(self, source: Source) -> tuple["HashSplit", np.ndarray]:
        hashes = for_each_row(source.select(self.columns), row_hashes, np.int64)
        draws, sorts = (
            hashes.view(np.uint64),
            min(_MAX_SORTS, 1 + len(hashes) // _ROWS_SORTED_AT_ONCE),
        )
        parts = hashes.view(np.uint8)[::8] % sorts
        for part in range(sorts):
            own = hashes[rows := np.flatnonzero(parts == part)]
            draws[rows] = self.draws(own, np.zeros(1) if self.keeps_groups else _repeats(own))
        bound = int(self.share * 2**64)
        # In a small table, chance must not leave a side empty that is due a row.
        if 0 < round(len(draws) * self.share) < len(draws):
            bound = min(max(bound, int(draws.min()) + 1), int(draws.max()))
        else:
            bound = 0 if self.share < 0.5 else 2**64 - 1
        return replace(self, bound=bound), draws < np.uint64(bound)


@dataclass(frozen=True)
class ConditionSplit:
    # The condition as the user gave it.
    given: Any
    condition: Condition

    @property
    def columns(self) -> tuple[str, ...]:
        return self.condition.columns

    def applied(self, source: Source) -> tuple["ConditionSplit", np.ndarray]:
        return self, for_each_row(source.select(self.columns), self.condition.holds, np.bool_)


Splitter = HashSplit | ConditionSplit


def sides(splitter: Splitter, source: Source) -> tuple[Splitter, Selection, Selection]:
    """Return the split as it was made, the training rows, and the held-out ones."""
    splitter, mask = splitter.applied(source)
    if mask.all() or not mask.any():
        argument = "validation_split" if isinstance(splitter, HashSplit) else "validation"
        raise ArgumentError(
            f"`{argument}` leaves one side with none of the {len(mask):,} rows: it holds out "
            f"{'all' if mask.any() else 'none'} of them. Change it so that both sides get rows."
        )
    return splitter, Selection.of(~mask), Selection.of(mask)


def for_each_row(
    source: Source, function: Callable[[pa.RecordBatch], np.ndarray], dtype: Any
) -> np.ndarray:
    """Make one pass over a source, and return what `function` gives for each row."""
    found, done = np.empty(source.rows, dtype), 0
    with closing(prefetched_map(function, in_order(source), pa.cpu_count())) as parts:
        for part in parts:
            found[done : (done := done + len(part))] = part
    return found


def _repeats(hashes: np.ndarray) -> np.ndarray:
    order = np.argsort(hashes, kind="stable")
    ordered, places = hashes[order], np.arange(len(hashes))
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])[: len(hashes)]
    repeats = np.empty(len(hashes), np.int64)
    repeats[order] = places - np.maximum.accumulate(places * is_first)
    return repeats


def sorted_names(columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(columns, key=str.lower))
