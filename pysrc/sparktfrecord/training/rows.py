"""Which rows a dataset takes: one side of a validation split, and one worker's share of that."""

from dataclasses import dataclass

import numpy as np

_MIXERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


@dataclass(frozen=True)
class Rows:
    """Rows are numbered through all files in their listed order.

    The split cuts them into `held_out` even runs and holds out one seeded row of each. That
    gives an exact size with no list of rows, and sorted data gives each label its share.
    """

    total: int
    held_out: int = 0
    is_validation: bool = False
    seed: int = 0
    num_shards: int = 1
    shard_index: int = 0

    @property
    def count(self) -> int:
        first, last = self._share()
        return last - first

    def count_within(self, start: int, end: int) -> int:
        first, last = self._share()
        return max(0, min(last, self._before(end)) - max(first, self._before(start)))

    def mask(self, start: int, end: int) -> np.ndarray:
        taken = np.full(end - start, not self.is_validation)
        picks = self._picks_near(start, end)[1]
        taken[picks[(start <= picks) & (picks < end)] - start] = self.is_validation
        ranks = self._before(start) + np.cumsum(taken) - 1
        first, last = self._share()
        return taken & (first <= ranks) & (ranks < last)

    def _share(self) -> tuple[int, int]:
        size = self.held_out if self.is_validation else self.total - self.held_out
        index = self.shard_index
        return size * index // self.num_shards, size * (index + 1) // self.num_shards

    def _before(self, row: int) -> int:
        """Count this side's rows before `row`."""
        earlier, picks = self._picks_near(row, row)
        held_out = earlier + int(np.count_nonzero(picks < row))
        return held_out if self.is_validation else row - held_out

    def _picks_near(self, start: int, end: int) -> tuple[int, np.ndarray]:
        """Return how many runs lie wholly before, and the held-out rows of those from there on."""
        if not self.held_out:
            return 0, np.empty(0, np.int64)
        first = max(0, start * self.held_out // self.total - 1)
        runs = np.arange(first, min(self.held_out, end * self.held_out // self.total + 2) + 1)
        bounds = (runs * (self.total / self.held_out)).astype(np.int64)
        bounds[runs == self.held_out] = self.total
        draws = _hashed(runs[:-1], self.seed) % np.diff(bounds).astype(np.uint64)
        return first, bounds[:-1] + draws.astype(np.int64)


def _hashed(numbers: np.ndarray, seed: int) -> np.ndarray:
    """Unlike a generator's output, this is the same in every NumPy and in any order."""
    mixed = numbers.astype(np.uint64) + np.uint64((seed + 1) * _MIXERS[1] % 2**64)
    for mixer in _MIXERS:
        mixed *= np.uint64(mixer)
        mixed ^= mixed >> np.uint64(31)
    return mixed
