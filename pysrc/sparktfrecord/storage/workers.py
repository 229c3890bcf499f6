"""Who runs the tasks of a scan: threads here, or Spark's executors."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

from sparktfrecord.storage.listing import Shard

Task = TypeVar("Task")
Result = TypeVar("Result")

_TINY_FILE_BYTES = 64 << 10


class Workers:
    """Threads, as many as `pyarrow.cpu_count()`. The kernels release the GIL."""

    # Small, so that an interrupt need not wait long.
    max_task_bytes = 64 << 20
    _is_abandoned = False

    def __init__(self, shards: Sequence[Shard] = ()) -> None:
        """Tiny local `shards` get one thread: on them, more would only queue for the GIL."""
        are_local = all(shard.location.is_local for shard in shards)
        are_tiny = sum(shard.size for shard in shards) < _TINY_FILE_BYTES * len(shards)
        self._threads = 1 if are_local and are_tiny else int(pa.cpu_count())

    @property
    def count(self) -> int:
        return self._threads

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        if len(tasks) < 2:
            return [function(task) for task in tasks]
        with ThreadPoolExecutor(self.count) as pool:
            try:
                return list(pool.map(function, tasks))
            except BaseException:
                self._is_abandoned = True
                raise

    def stop_if_abandoned(self) -> None:
        """Long tasks call this now and then, so that a failure or interrupt need not wait."""
        if self._is_abandoned:
            raise CancelledError
