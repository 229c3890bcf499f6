"""Every way in which work is put on other threads."""

import atexit
import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_CONVERTING_THREADS = 8
_REMOTE_REQUESTS_AT_ONCE = 16
_END = object()
_EXIT_WAIT_SECONDS = 30
_QUIET_SECONDS = 0.3

_prefetching: weakref.WeakSet["Prefetch[Any]"] = weakref.WeakSet()


class Workers:
    """Runs the tasks of a job: on threads here, or in a subclass on Spark's executors."""

    # Small, so that an interrupt need not wait long.
    max_task_bytes = 64 << 20
    _is_abandoned = False

    def __init__(self, threads: int) -> None:
        self._threads = threads

    @property
    def count(self) -> int:
        return self._threads

    def map(self, function: Callable[[Item], Result], tasks: Sequence[Item]) -> list[Result]:
        if min(len(tasks), self.count) < 2:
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


def for_each(
    function: Callable[[Item], Result], items: Iterable[Item], is_local: bool
) -> list[Result]:
    """Apply a small file operation to many items; on a remote store, many at a time."""
    return Workers(1 if is_local else _REMOTE_REQUESTS_AT_ONCE).map(function, list(items))


def in_background(action: Callable[[], Result]) -> Future[Result]:
    """Unlike a pool's threads, this one never keeps Python from ending."""
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


class Prefetch(Generic[Item]):
    """Runs an iterator on its own thread, up to `depth` items ahead of its consumer."""

    is_exiting = False
    last_use = 0.0

    def __init__(self, items: Iterator[Item], depth: int) -> None:
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._room = threading.Semaphore(depth)
        self._is_closed = Prefetch.is_exiting
        self.outcome = in_background(lambda: self._produce(items))
        _prefetching.add(self)

    def __iter__(self) -> "Prefetch[Item]":
        return self

    def __next__(self) -> Item:
        item = self._queue.get()
        Prefetch.last_use = time.monotonic()
        if item is _END:
            self._queue.put(item)
            raise self.outcome.exception() or StopIteration
        self._room.release()
        return item

    def close(self) -> None:
        self._is_closed = True
        self._room.release()

    def _produce(self, items: Iterator[Item]) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._queue.put, _END)
            stack.callback(getattr(items, "close", lambda: None))
            while self._room.acquire() and not self._is_closed:
                if (item := next(items, _END)) is _END:
                    break
                self._queue.put(item)
        Prefetch.last_use = time.monotonic()


def prefetched_map(
    function: Callable[[Item], Result], items: Generator[Item, None, None], threads: int
) -> Generator[Result, None, None]:
    """Apply `function` to several items at once, and yield the results in order."""

    def submitted() -> Iterator[Future[Result]]:
        with ThreadPoolExecutor(threads) as pool, contextlib.closing(items):
            yield from (pool.submit(function, item) for item in items)

    with contextlib.closing(Prefetch(submitted(), threads)) as futures:
        yield from (future.result() for future in futures)


@atexit.register
def _wind_down() -> None:
    """Stop reading, and wait until TensorFlow's threads have stopped calling.

    A thread that wants the GIL while Python ends is killed, and TensorFlow then waits for it
    for ever.
    """
    Prefetch.is_exiting = True
    for one in list(_prefetching):
        one.close()
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    while time.monotonic() < deadline and (
        time.monotonic() < Prefetch.last_use + _QUIET_SECONDS
        or not all(one.outcome.done() for one in list(_prefetching))
    ):
        time.sleep(_QUIET_SECONDS / 10)
