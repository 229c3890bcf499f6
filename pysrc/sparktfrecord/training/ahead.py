"""Running an iterator on its own thread, a bounded way ahead of its consumer."""

import atexit
import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_END = object()
_EXIT_WAIT_SECONDS = 30
_QUIET_SECONDS = 0.3

_running: weakref.WeakSet["Ahead[Any]"] = weakref.WeakSet()


class Ahead(Generic[Item]):
    is_exiting = False
    last_use = 0.0

    def __init__(self, items: Iterator[Item], depth: int) -> None:
        self._queue: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._room = threading.Semaphore(depth)
        self._is_closed = Ahead.is_exiting
        self._thread = threading.Thread(target=self._produce, args=[items], daemon=True)
        _running.add(self)
        self._thread.start()

    def __iter__(self) -> "Ahead[Item]":
        return self

    def __next__(self) -> Item:
        item, error = self._queue.get()
        Ahead.last_use = time.monotonic()
        if item is _END:
            self._queue.put((item, error))
            raise error or StopIteration
        self._room.release()
        return item

    def close(self) -> None:
        self._is_closed = True
        self._room.release()

    def _produce(self, items: Iterator[Item]) -> None:
        failure: BaseException | None = None
        try:
            with contextlib.ExitStack() as stack:
                stack.callback(getattr(items, "close", lambda: None))
                while self._room.acquire() and not self._is_closed:
                    if (item := next(items, _END)) is _END:
                        break
                    self._queue.put((item, None))
        except BaseException as error:
            failure = error
        Ahead.last_use = time.monotonic()
        self._queue.put((_END, failure))


@atexit.register
def _wind_down() -> None:
    """Stop reading, and wait until TensorFlow's threads have stopped calling.

    A thread that wants the GIL while Python ends is killed, and TensorFlow then waits for it
    for ever.
    """
    Ahead.is_exiting = True
    for one in list(_running):
        one.close()
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    while time.monotonic() < deadline and (
        time.monotonic() < Ahead.last_use + _QUIET_SECONDS
        or any(one._thread.is_alive() for one in list(_running))
    ):
        time.sleep(_QUIET_SECONDS / 10)
