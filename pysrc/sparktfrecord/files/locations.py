"""Files and folders on a pyarrow file system, and what each store can do with them."""

import atexit
import contextlib
import errno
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
from sparktfrecord.files.s3 import put_if_absent

BUCKET_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "gcs": "gs"}

_DELETE_ATTEMPTS = 10
# A conditional upload passes through this process's memory.
_MAX_CONDITIONAL_BYTES = 64 << 20
# How a file system says that it has no hard links, or cannot sync a folder.
_UNSUPPORTED = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class Location:
    """A file or folder. It prints as the URI that was given, less any credentials."""

    filesystem: fs.FileSystem = field(repr=False, compare=False)
    path: str
    prefix: str = ""

    def __str__(self) -> str:
        return self.prefix + self.path

    def __truediv__(self, name: str) -> "Location":
        return Location(self.filesystem, posixpath.join(self.path, name), self.prefix)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.filesystem, posixpath.dirname(self.path), self.prefix)

    @property
    def uri(self) -> str:
        """The name with its usual scheme, for tools that do not know Hadoop's "s3a"."""
        scheme = BUCKET_SCHEMES.get(self.prefix.removesuffix("://"))
        return f"{scheme}://{self.path}" if scheme else str(self)

    @property
    def is_in_bucket(self) -> bool:
        return self.prefix.removesuffix("://") in BUCKET_SCHEMES

    @property
    def is_local(self) -> bool:
        return not self.prefix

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

    def info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.path)
        except OSError as error:  # This is called too often to afford `explained`.
            raise self._failure("reach", error) from None

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def entries(self) -> list[fs.FileInfo]:
        """List a folder by name. One that does not exist is empty."""
        found = []
        # Arrow raises after all if the folder appears between its two looks.
        with self.explained("list"), contextlib.suppress(FileNotFoundError):
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(found, key=lambda entry: entry.base_name)

    def names(self) -> list[str]:
        """List a folder in no order. On a disk this is many times quicker than `entries`."""
        if not self.is_local:
            return [entry.base_name for entry in self.entries()]
        with self.explained("list"), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.path)  # noqa: PTH208 (making a Path of each takes far longer)
        return []

    def open(self) -> pa.NativeFile:
        with self.explained("read"):
            return self.filesystem.open_input_file(self.path)

    def create(self) -> pa.NativeFile:
        with self.explained("write"):
            return self.filesystem.open_output_stream(self.path, compression=None)

    def read_bytes(self) -> bytes:
        with self.explained("read"), self.open() as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        with self.explained("write"), self.create() as file:
            file.write(content)

    def make_folder(self) -> None:
        with self.explained("create"):
            self.filesystem.create_dir(self.path)

    def move_to(self, target: "Location") -> None:
        """Fail only if `target` was not made. In a bucket this file may then be left behind."""
        move = self.filesystem.copy_file if self.is_in_bucket else self.filesystem.move
        with target.explained("publish"):
            move(self.path, target.path)
        if self.is_in_bucket:
            with contextlib.suppress(PathError):
                self.delete()

    def move_to_new(self, target: "Location") -> bool:
        """Return False, and move nothing, if `target` exists. This file may be left behind.

        Local disks and S3 decide that in one step. Other stores cannot, and replace `target`.
        """
        with target.explained("publish"):
            if (
                self.filesystem.type_name == "s3"
                and (self.info().size or 0) <= _MAX_CONDITIONAL_BYTES
            ):
                return put_if_absent(self.filesystem, target.path, self.read_bytes())
            try:
                if self._is_linked_as(target):
                    return True
            except FileExistsError:
                return False
        self.move_to(target)
        return True

    def copy_to(self, target: "Location") -> None:
        """Where a local disk allows, the copy is a hard link, which takes no time or space."""
        with target.explained("write"):
            if not self._is_linked_as(target):
                self.filesystem.copy_file(self.path, target.path)

    def _is_linked_as(self, target: "Location") -> bool:
        if self.is_local:
            with _where_supported():
                os.link(self.path, target.path)
                return True
        return False

    def sync(self) -> None:
        """Have a local file, or a folder's entries, survive a loss of power."""
        if self.is_local:
            with self.explained("sync"), _where_supported():
                descriptor = os.open(self.path, os.O_RDWR if self.info().is_file else os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def delete(self, is_folder: bool = False) -> None:
        """Delete this, unless someone else already has."""
        remove = self.filesystem.delete_dir if is_folder else self.filesystem.delete_file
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
        # Only a local folder can be removed with no risk to a file that has just arrived.
        if self.is_local:
            with contextlib.suppress(OSError):
                Path(self.path).rmdir()


@cache
def private_folder() -> Path:
    """Return a local folder that is this user's alone, and is removed at exit."""
    folder = tempfile.mkdtemp(prefix="sparktfrecord-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextlib.contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
