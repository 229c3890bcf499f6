"""Folders and files on top of an object store's keys."""

import secrets
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.files.stores.remote_files import Fetched, RemoteFile, writable
from sparktfrecord.files.stores.store import Store
from sparktfrecord.threads import for_each

# An object up to this size passes through memory to be created once.
_MAX_SMALL_BYTES = 8 << 20
# The name of the metadata by which a request whose answer was lost knows its own object.
MARK = "sparktfrecord"


class Object(NamedTuple):
    # A folder's key ends in a slash.
    key: str
    size: int = 0
    modified: datetime | None = None
    tag: str = ""
    mark: str | None = None

    @property
    def info(self) -> fs.FileInfo:
        if self.key.endswith("/"):
            return fs.FileInfo(self.key[:-1], fs.FileType.Directory)
        return fs.FileInfo(self.key, fs.FileType.File, size=self.size, mtime=self.modified)


class Bucket(Store):
    """Paths are "bucket/key" or "/key". Nothing is asked or written above the path in hand."""

    renames = False
    creates_once = True

    @abstractmethod
    def _translated(self) -> AbstractContextManager[Any]:
        """Turn the client's errors into OSError, and a missing key into FileNotFoundError."""

    @abstractmethod
    def _head(self, key: str) -> Object | None: ...

    @abstractmethod
    def _list(self, prefix: str, any_one: bool = False) -> Iterable[Object]:
        """List one level. With `any_one`, one object at any depth is enough."""

    @abstractmethod
    def _get(self, key: str, start: int, end: int) -> Fetched: ...

    @abstractmethod
    def _put(self, key: str, content: bytes, mark: str | None = None) -> bool:
        """With a `mark` the key must be new. Return False, having changed nothing, if it is not."""

    @abstractmethod
    def _copy(self, source: str, target: str, must_be_new: bool) -> bool: ...

    @abstractmethod
    def _writer(self, key: str) -> Any: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...

    def info(self, path: str) -> fs.FileInfo:
        found = self.file_info(path)
        # Some connectors mark a folder with an empty object of the same name.
        if found.size or found.type == fs.FileType.Directory:
            return found
        with self._translated():
            is_folder = any(True for _ in self._list(_prefix(path), any_one=True))
        return fs.FileInfo(path, fs.FileType.Directory) if is_folder or not key_of(path) else found

    def file_info(self, path: str) -> fs.FileInfo:
        with self._translated():
            found = self._head(key_of(path)) if key_of(path) else None
        return found.info if found else fs.FileInfo(path, fs.FileType.NotFound)

    def entries(self, path: str) -> list[fs.FileInfo]:
        prefix = _prefix(path)
        with self._translated():
            found = {
                one.key: one for one in self._list(prefix) if one.key[len(prefix) :].strip("/")
            }
        return [one.info for key, one in found.items() if one.size or f"{key}/" not in found]

    def open(self, path: str, span: tuple[int, int] | None = None) -> pa.NativeFile:
        return RemoteFile.opened(partial(self._fetch, path), span)

    def read_bytes(self, path: str) -> bytes:
        first = self._fetch(path, 0, _MAX_SMALL_BYTES)
        return first.content if first.size == len(first.content) else super().read_bytes(path)

    def _fetch(self, path: str, start: int, end: int) -> Fetched:
        try:
            with self._translated():
                return self._get(key_of(path), start, end)
        except (FileNotFoundError, PermissionError):
            raise
        except OSError:
            # Stores refuse a range that starts past the end, as any does in an empty object.
            size, tag = self.size_and_tag(path)
            if size > start:
                raise
            return Fetched(b"", size, tag.decode())

    def size_and_tag(self, path: str) -> tuple[int, bytes]:
        with self._translated():
            found = self._head(key_of(path))
        if found is None:
            raise FileNotFoundError("it does not exist")
        return found.size, found.tag.encode()

    def create(self, path: str) -> pa.NativeFile:
        with self._translated():
            return writable(self._writer(key_of(path)), self._translated)

    def write_bytes(self, path: str, content: bytes) -> None:
        with self._translated():
            self._put(key_of(path), content)

    def make_folder(self, path: str) -> None:
        """A folder is there as soon as a key starts with its name."""

    def copy(self, source: str, target: str) -> None:
        with self._translated():
            self._copy(key_of(source), key_of(target), must_be_new=False)

    def move_to_new(self, source: str, target: str) -> bool:
        first = self._fetch(source, 0, _MAX_SMALL_BYTES)
        with self._translated():
            if first.size == len(first.content):
                mark = new_mark()
                return self._put(key_of(target), first.content, mark) or self.bears(
                    key_of(target), mark
                )
            is_free = self._head(key_of(target)) is None
            return is_free and self._copy(key_of(source), key_of(target), must_be_new=True)

    def bears(self, key: str, mark: str) -> bool:
        found = self._head(key)
        return found is not None and found.mark == mark

    def delete_file(self, path: str) -> None:
        with self._translated():
            self._delete(key_of(path))

    def delete_folder(self, path: str) -> None:
        prefix = _prefix(path)
        with self._translated():
            keys = [one.key for one in self._list(prefix)]
            folders = {key for key in keys if key.endswith("/") and key != prefix}
            for folder in folders:
                self.delete_folder(f"/{folder[:-1]}")
            for_each(self._delete, [key for key in keys if key not in folders], is_local=False)


def new_mark() -> str:
    return secrets.token_hex(12)


def key_of(path: str) -> str:
    return path.partition("/")[2]


def _prefix(path: str) -> str:
    return key_of(path) and f"{key_of(path)}/"
