"""Files and folders in any store."""

import atexit
import contextlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.errors import PathError, TFRecordError
from sparktfrecord.files.stores.store import Store

_USUAL_PREFIXES = {"s3a://": "s3://", "s3n://": "s3://", "gcs://": "gs://"}
_DELETE_ATTEMPTS = 10


@dataclass(frozen=True)
class Location:
    """A file or folder. It prints as the URI that was given, less any credentials."""

    store: Store = field(repr=False, compare=False)
    path: str
    prefix: str = ""

    def __str__(self) -> str:
        return self.prefix + self.path

    def __truediv__(self, name: str) -> "Location":
        return Location(self.store, posixpath.join(self.path, name), self.prefix)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.store, self.store.parent(self.path), self.prefix)

    @property
    def uri(self) -> str:
        """The name with its usual scheme, for tools that do not know Hadoop's "s3a"."""
        return _USUAL_PREFIXES.get(self.prefix, self.prefix) + self.path

    @property
    def is_local(self) -> bool:
        return self.store.is_local

    def relative_to(self, folder: "Location") -> str:
        return self.path[len(folder.path) :].lstrip("/")

    def is_within(self, folder: "Location") -> bool:
        return f"{self.path}/".startswith(f"{folder.path.rstrip('/')}/")

    @contextlib.contextmanager
    def explained(self, action: str) -> Iterator[None]:
        """Report a file system's failure as ours, naming this place."""
        try:
            yield
        except TFRecordError:
            raise
        except OSError as error:
            raise self._failure(action, error) from None

    def _failure(self, action: str, error: OSError) -> PathError:
        reason = os.strerror(error.errno) if error.errno else str(error)
        return PathError(f"Cannot {action} {self}: {reason}.")

    def info(self, is_file: bool = False) -> fs.FileInfo:
        """With `is_file`, a store need not look for a folder of this name."""
        try:
            return self.store.file_info(self.path) if is_file else self.store.info(self.path)
        except OSError as error:  # This is called too often to afford `explained`.
            raise self._failure("reach", error) from None

    def exists(self, is_file: bool = False) -> bool:
        return bool(self.info(is_file).type != fs.FileType.NotFound)

    def entries(self) -> list[fs.FileInfo]:
        """List a folder by name. One that does not exist is empty."""
        found = []
        with self.explained("list"), contextlib.suppress(FileNotFoundError):
            found = self.store.entries(self.path)
        return sorted(found, key=lambda entry: entry.base_name)

    def names(self) -> list[str]:
        """List a folder in no order. On a disk this is many times quicker than `entries`."""
        if not self.is_local:
            return [entry.base_name for entry in self.entries()]
        with self.explained("list"), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.path)  # noqa: PTH208 (making a Path of each takes far longer)
        return []

    def open(self, span: tuple[int, int] | None = None) -> pa.NativeFile:
        """`span` has the first and last offsets to be read, which a remote store fetches now."""
        with self.explained("read"):
            return self.store.open(self.path, span)

    def create(self, target: "Location | None" = None) -> pa.NativeFile:
        """`target` is the only place that the file may be moved to, where that is known."""
        with self.explained("write"):
            if target is None:
                return self.store.create(self.path)
            return self.store.create_for(self.path, target.path)

    def read_bytes(self) -> bytes:
        with self.explained("read"):
            return self.store.read_bytes(self.path)

    def write_bytes(self, content: bytes) -> None:
        with self.explained("write"):
            self.store.write_bytes(self.path, content)

    def make_folder(self) -> None:
        with self.explained("create"):
            self.store.make_folder(self.path)

    def move_to(self, target: "Location") -> None:
        """Fail only if `target` was not made. This file may be left behind."""
        with target.explained("publish"):
            self.store.move(self.path, target.path)

    def move_to_new(self, target: "Location") -> bool:
        """Return False, and move nothing, if `target` exists. This file may be left behind."""
        with target.explained("publish"):
            return self.store.move_to_new(self.path, target.path)

    def copy_to(self, target: "Location") -> None:
        with target.explained("write"):
            self.store.copy(self.path, target.path)

    def sync(self) -> None:
        with self.explained("sync"):
            self.store.sync(self.path)

    def delete(self, is_folder: bool = False) -> None:
        """Delete this, unless someone else already has."""
        remove = self.store.delete_folder if is_folder else self.store.delete_file
        with self.explained("delete"):
            # A folder can gain or lose files while it is being deleted.
            for attempts_left in reversed(range(_DELETE_ATTEMPTS)):
                try:
                    remove(self.path)
                    return
                except OSError:
                    if not self.exists():
                        return
                    if not attempts_left:
                        raise

    def delete_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            self.store.delete_if_empty(self.path)


@cache
def private_folder() -> Path:
    """Return a local folder that is this user's alone, and is removed at exit."""
    folder = tempfile.mkdtemp(prefix="sparktfrecord-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
