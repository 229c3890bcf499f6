"""Where the next pass over batches starts, also when `DataLoader` workers make that pass."""

import multiprocessing
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np

from sparktfrecord.arguments import count

# One row for each shard, since the ranks of a job may be forks of one process.
_ROWS, _MAX_WORKERS = 64, 120
# The next pass's epoch and step. Then those of the latest pass by workers, its seed and number.
_NEXT, _JOINT, _SEED, _NUMBER, _JOINED = slice(0, 2), slice(2, 4), 4, 5, 6


class Progress:
    """Where the next pass starts.

    The numbers lie in shared memory, because a worker's copy of the batches is lost when the worker
    ends.
    """

    def __init__(self, epoch: int, step: int) -> None:
        self._shared = multiprocessing.RawArray("q", _ROWS * (_JOINED + _MAX_WORKERS))
        self._rows[:, _NEXT] = epoch, step

    def __getstate__(self) -> Any:
        return self._shared if get_spawning_popen() else self._rows.copy()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, np.ndarray):
            self._shared = multiprocessing.RawArray("q", state.size)
            self._rows[:] = state
        else:
            self._shared = state

    @property
    def _rows(self) -> np.ndarray:
        return np.frombuffer(self._shared, np.int64).reshape(_ROWS, -1)

    def next_start(self, shard: int) -> tuple[int, int]:
        epoch, step = self._rows[shard % _ROWS, _NEXT].tolist()
        return epoch, step

    def start_at(self, shard: int, epoch: int, step: int) -> None:
        self._rows[shard % _ROWS, _NEXT] = epoch, step

    def set_epoch(self, shard: int, epoch: Any) -> None:
        """Make the next pass that epoch. If it is already the next, it keeps its starting step."""
        if (epoch := count("epoch", epoch, minimum=0)) != self.next_start(shard)[0]:
            self.start_at(shard, epoch, 0)

    def worker_passes(self, shard: int) -> int:
        return int(self._rows[shard % _ROWS, _NUMBER])

    def join(self, shard: int, worker: int, seed: int) -> tuple[int, int]:
        """Return the start of the pass that a worker is part of. `seed` is the same for all.

        Only worker 0 moves the epoch on. It first notes the start, for workers that come late.
        """
        row, start = self._rows[shard % _ROWS], self.next_start(shard)
        number, slot = int(row[_NUMBER]), _JOINED + worker % _MAX_WORKERS
        if worker == 0:
            row[_JOINT], row[_SEED] = start, seed
            row[_NUMBER] = number + 1
        elif row[slot] < number and row[_SEED] == seed:
            start, row[slot] = tuple(row[_JOINT].tolist()), number
        else:
            row[slot] = number + 1
        return start
