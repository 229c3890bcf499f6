"""This machine's disks, and the pyarrow and fsspec file systems that users bring."""

import contextlib
import errno
import os
import posixpath
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.errors import ArgumentError
from sparktfrecord.files.stores.store import Store

# How a file system says that it has no hard links, or cannot sync a folder.
_UNSUPPORTED = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)
# Neither library says whether a file system has real folders, so these go by their names.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "oss", "oci", "r2"}
_MAX_COPIED_OBJECT_BYTES = 5 << 30
_FSSPEC_TIMES = (
    "mtime",
    "LastModified",
    "last_modified",
    "modification_time",
    "updated",
    "created",
)


class ArrowStore(Store):
    def __init__(self, filesystem: fs.FileSystem, name: str) -> None:
        self.filesystem, self.name = filesystem, name
        self.renames = name not in _OBJECT_STORES

    def info(self, path: str) -> fs.FileInfo:
        return self.filesystem.get_file_info(path)

    def entries(self, path: str) -> list[fs.FileInfo]:
        return self.filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))

    def open(self, path: str, span: tuple[int, int] | None = None) -> pa.NativeFile:
        return self.filesystem.open_input_file(path)

    def create(self, path: str) -> pa.NativeFile:
        return self.filesystem.open_output_stream(path, compression=None)

    def make_folder(self, path: str) -> None:
        if self.renames:
            self.filesystem.create_dir(path)

    def copy(self, source: str, target: str) -> None:
        if self.renames or (self.info(source).size or 0) > _MAX_COPIED_OBJECT_BYTES:
            super().copy(source, target)
        else:
            self.filesystem.copy_file(source, target)

    def move(self, source: str, target: str) -> None:
        (self.filesystem.move if self.renames else super().move)(source, target)

    def delete_file(self, path: str) -> None:
        self.filesystem.delete_file(path)

    def delete_folder(self, path: str) -> None:
        self.filesystem.delete_dir(path)


class Disk(ArrowStore):
    is_local = creates_once = removes_empty_folders = True

    def __init__(self) -> None:
        super().__init__(fs.LocalFileSystem(), "file")

    def parent(self, path: str) -> str:
        return os.path.dirname(path)  # noqa: PTH120 (a Path would change Windows's slashes)

    def copy(self, source: str, target: str) -> None:
        """Where the disk allows, the copy is a hard link, which takes no time or space."""
        if not _is_linked(source, target):
            self.filesystem.copy_file(source, target)

    def move_to_new(self, source: str, target: str) -> bool:
        try:
            return _is_linked(source, target) or super().move_to_new(source, target)
        except FileExistsError:
            return False

    def delete_if_empty(self, path: str) -> None:
        Path(path).rmdir()

    def sync(self, path: str) -> None:
        with _where_supported():
            descriptor = os.open(path, os.O_RDWR if self.info(path).is_file else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class FsspecStore(ArrowStore):
    """Arrow's own wrapper trusts fsspec's cached listings, and loses most stores' times."""

    def __init__(self, filesystem: Any) -> None:
        protocol = filesystem.protocol
        name = protocol if isinstance(protocol, str) else protocol[0]
        super().__init__(fs.PyFileSystem(fs.FSSpecHandler(filesystem)), name)
        self.fsspec = filesystem

    def info(self, path: str) -> fs.FileInfo:
        self.fsspec.invalidate_cache()
        try:
            return _file_info(self.fsspec.info(path))
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    def entries(self, path: str) -> list[fs.FileInfo]:
        self.fsspec.invalidate_cache()
        found = map(_file_info, self.fsspec.ls(path, detail=True))
        return [entry for entry in found if entry.path.strip("/") != path.strip("/")]

    def make_folder(self, path: str) -> None:
        if self.renames:
            self.fsspec.makedirs(path, exist_ok=True)


def given_store(filesystem: Any) -> tuple[ArrowStore, str]:
    """Return the store for the argument `filesystem`, and the folder that paths start from."""
    if isinstance(filesystem, fs.SubTreeFileSystem):
        store, root = given_store(filesystem.base_fs)
        return store, posixpath.join(root, filesystem.base_path)
    if isinstance(filesystem, fs.PyFileSystem) and isinstance(filesystem.handler, fs.FSSpecHandler):
        return given_store(filesystem.handler.fs)
    if isinstance(filesystem, fs.FileSystem):
        store = ArrowStore(filesystem, filesystem.type_name)
    elif any(base.__name__ == "AbstractFileSystem" for base in type(filesystem).__mro__):
        store = FsspecStore(filesystem)
    else:
        kind = type(filesystem).__name__
        raise ArgumentError(f"`filesystem` must be a pyarrow or fsspec file system, not {kind}.")
    return Disk() if store.name in ("local", "file") else store, ""


def _file_info(details: Mapping[str, Any]) -> fs.FileInfo:
    path = details["name"].rstrip("/")
    if details["type"] == "directory":
        return fs.FileInfo(path, fs.FileType.Directory)
    times = (details.get(name) for name in _FSSPEC_TIMES)
    time = next((one for one in times if isinstance(one, int | float | datetime)), None)
    return fs.FileInfo(path, fs.FileType.File, size=details["size"], mtime=time)


def _is_linked(source: str, target: str) -> bool:
    with _where_supported():
        os.link(source, target)
        return True
    return False


@contextlib.contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
