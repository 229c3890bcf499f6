"""Arrow files for the stores whose clients fetch ranges and take writes."""

import io
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import pyarrow as pa

from sparktfrecord.threads import in_background

# The request that opens a file brings this much, which is all of most control files.
_FIRST_BYTES = 64 << 10
_MAX_SPAN_BYTES = 20 << 20
_MAX_AHEAD_BYTES = 8 << 20


class Fetched(NamedTuple):
    content: bytes
    # These two are the whole file's.
    size: int
    tag: str


# Takes a start and an end, which may lie past the end of the file.
Fetch = Callable[[int, int], Fetched]


class RemoteFile(pa.PythonFile):
    """Every byte comes from one version of the file."""

    _reader: "_Reader"

    @staticmethod
    def opened(fetch: Fetch, span: tuple[int, int] | None) -> "RemoteFile":
        file = RemoteFile(reader := _Reader(fetch, span), "r")
        file._reader = reader
        return file

    def read_at(self, size: int, offset: int) -> bytes:
        """Arrow's own method would let only one thread fetch at a time."""
        return self._reader.range(offset, offset + size)

    def readinto(self, target: Any) -> int:
        """Arrow's own method would copy the bytes once more."""
        room, filled = memoryview(target).cast("B"), 0
        for part in self._reader.parts(len(room)):
            room[filled : filled + len(part)] = part
            filled += len(part)
        return filled


class _Reader(io.RawIOBase):
    """While reads follow one another, the next block is fetched as the last is used."""

    def __init__(self, fetch: Fetch, span: tuple[int, int] | None) -> None:
        start, end = span or (0, 0)
        first = fetch(start, min(end, start + _MAX_SPAN_BYTES) + _FIRST_BYTES)
        self._fetch, self._size, self._tag = fetch, first.size, first.tag
        self._until = min(end, first.size) if span else first.size
        self._position = self._run_bytes = 0
        # One value, since other threads look at it.
        self._held = start, first.content
        self._next: Future[bytes] | None = None

    def range(self, start: int, end: int) -> bytes:
        end, (origin, block) = min(end, self._size), self._held
        if start >= end:
            return b""
        if origin <= start and end <= origin + len(block):
            return block[start - origin : end - origin]
        fetched = self._fetch(start, end)
        if (fetched.size, fetched.tag) != (self._size, self._tag):
            raise OSError("it was replaced while it was being read")
        if len(fetched.content) != end - start:
            raise OSError(f"the store sent {len(fetched.content):,} of {end - start:,} bytes")
        return fetched.content

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        return b"".join(self.parts(size))

    def parts(self, size: int) -> list[memoryview]:
        end = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < end:
            origin, block = self._held
            if origin <= self._position < origin + len(block):
                parts.append(memoryview(block)[self._position - origin : end - origin])
                self._position += len(parts[-1])
            else:
                self._advance(end - self._position)
        return parts

    def _advance(self, wanted: int) -> None:
        start, (origin, block), pending, self._next = self._position, self._held, self._next, None
        follows = start == origin + len(block)
        self._run_bytes = self._run_bytes + len(block) if follows else 0
        ahead = min(max(wanted, 2 * self._run_bytes), _MAX_AHEAD_BYTES)
        if follows and pending:
            block = pending.result()
        else:
            end = max(start + max(wanted, _FIRST_BYTES), min(start + ahead, self._until))
            block = self.range(start, end)
        self._held, after = (start, block), start + len(block)
        if self._run_bytes > _FIRST_BYTES and after < self._until:
            self._next = in_background(lambda: self.range(after, min(after + ahead, self._until)))


def writable(writer: Any, translated: Callable[[], AbstractContextManager[Any]]) -> pa.NativeFile:
    """`translated` turns the errors of `writer`'s library into OSError."""
    return pa.PythonFile(_Writer(writer, translated), "w")


class _Writer:
    def __init__(self, writer: Any, translated: Callable[[], AbstractContextManager[Any]]) -> None:
        self._writer, self._translated = writer, translated
        self.closed = False

    def write(self, content: Any) -> None:
        with self._translated():
            # Some clients hold on to what they are given, and our buffers are used again.
            self._writer.write(bytes(memoryview(content)))

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            with self._translated():
                self._writer.close()
