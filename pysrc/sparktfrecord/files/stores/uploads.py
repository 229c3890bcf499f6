"""Writing an object in parts, which nobody sees until all are there."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from sparktfrecord.threads import in_background

PART_BYTES = 8 << 20
# S3 allows 10,000 parts, so they double in size after each of these many.
_PARTS_OF_ONE_SIZE = 1000
_PARTS_AT_ONCE = 3


class Upload(ABC):
    @abstractmethod
    def add(self, number: int, content: bytes) -> Any:
        """Send a part, counting from 1, and return what `complete` needs of it."""

    @abstractmethod
    def complete(self, parts: list[Any]) -> object: ...

    def give_up(self) -> None:  # noqa: B027
        """Free the parts, where the store does not do so by itself."""

    @contextlib.contextmanager
    def given_up_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.give_up()
            raise


class PartWriter:
    """Sends a small object in one request, and a large one in parts while more is written."""

    def __init__(self, put: Callable[[bytes], object], begin: Callable[[], Upload]) -> None:
        self._put, self._begin = put, begin
        self._waiting: list[memoryview] = []
        self._room = PART_BYTES
        self._upload: Upload | None = None
        self._parts: list[Future[Any]] = []

    def write(self, content: bytes) -> None:
        rest = memoryview(content)
        while rest:
            if not self._room:
                self._send_part()
            self._waiting.append(taken := rest[: self._room])
            rest, self._room = rest[len(taken) :], self._room - len(taken)

    def close(self) -> None:
        if self._upload is None:
            self._put(b"".join(self._waiting))
            return
        self._send_part()
        wait(self._parts)
        with self._upload.given_up_on_failure():
            self._upload.complete([part.result() for part in self._parts])

    def _send_part(self) -> None:
        upload = self._upload = self._upload or self._begin()
        if len(self._parts) >= _PARTS_AT_ONCE:
            with upload.given_up_on_failure():
                self._parts[-_PARTS_AT_ONCE].result()
        number, content, self._waiting = len(self._parts) + 1, b"".join(self._waiting), []
        self._parts.append(in_background(lambda: upload.add(number, content)))
        self._room = PART_BYTES << number // _PARTS_OF_ONE_SIZE
