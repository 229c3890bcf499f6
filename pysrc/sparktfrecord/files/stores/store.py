"""What every store offers."""

import contextlib
import os
import posixpath
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs

Client = TypeVar("Client")

COPY_BYTES = 8 << 20

# By process, since a fork can copy a lock that is held.
_connecting: dict[int, threading.Lock] = {}


class Store(ABC):
    """A store travels to executors, so it holds its settings and no connection."""

    # Its paths are this machine's, which the operating system can open and map.
    is_local = False
    # A move happens at once. Otherwise it is a copy, which can land after its source has gone.
    renames = True
    # Of two calls of `move_to_new` with one target, only one can succeed.
    creates_once = False
    # Otherwise an empty folder can outlast the files that it held.
    removes_empty_folders = False
    # A file whose target is known from the start can be moved there without a copy.
    defers_uploads = False

    @abstractmethod
    def info(self, path: str) -> fs.FileInfo: ...

    def file_info(self, path: str) -> fs.FileInfo:
        """For a path that cannot be a folder, which some stores find out more quickly."""
        return self.info(path)

    @abstractmethod
    def entries(self, path: str) -> list[fs.FileInfo]: ...

    def parent(self, path: str) -> str:
        return posixpath.dirname(path)

    @abstractmethod
    def open(self, path: str, span: tuple[int, int] | None = None) -> pa.NativeFile:
        """`span` is the start and the end of the bytes that will be read."""

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return bytes(file.read())

    def size_and_tag(self, path: str) -> tuple[int, bytes | None]:
        """The tag, where a store has one, changes whenever the file is replaced."""
        with self.open(path) as file:
            return file.size(), file.metadata().get("ETag")

    @abstractmethod
    def create(self, path: str) -> pa.NativeFile: ...

    def create_for(self, path: str, target: str) -> pa.NativeFile:
        """Create a file that will only be moved to `target`, or deleted. See `staged_path`."""
        return self.create(path)

    def staged_path(self, path: str, size: int) -> str:
        """Return the path by which to move or delete a file from `create_for`."""
        return path

    def write_bytes(self, path: str, content: bytes) -> None:
        with self.create(path) as file:
            file.write(content)

    @abstractmethod
    def make_folder(self, path: str) -> None: ...

    def copy(self, source: str, target: str) -> None:
        with self.open(source) as old, self.create(target) as new:
            while content := old.read(COPY_BYTES):
                new.write(content)

    def move(self, source: str, target: str) -> None:
        """Fail only if `target` was not made. The source may be left behind."""
        self.copy(source, target)
        with contextlib.suppress(OSError):
            self.delete_file(source)

    def move_to_new(self, source: str, target: str) -> bool:
        if self.file_info(target).type != fs.FileType.NotFound:
            return False
        self.move(source, target)
        return True

    @abstractmethod
    def delete_file(self, path: str) -> None: ...

    @abstractmethod
    def delete_folder(self, path: str) -> None: ...

    def delete_if_empty(self, path: str) -> None:  # noqa: B027
        """Do nothing where that would put at risk a file that has just arrived."""

    def sync(self, path: str) -> None:  # noqa: B027
        """Have a file, or a folder's entries, survive a loss of power."""


def connection(
    connect: Callable[[Any], Client], store: Store, variables: str | tuple[str, ...]
) -> Client:
    """Connect once in each process, and anew if the environment's `variables`* have changed."""
    environment = frozenset(
        (name, os.environ[name]) for name in os.environ if name.startswith(variables)
    )
    with _connecting.setdefault(os.getpid(), threading.Lock()):
        return _connection(connect, store, os.getpid(), environment)


@lru_cache(64)
def _connection(connect: Callable[[Any], Client], store: Store, *_: object) -> Client:
    return connect(store)
