"""From paths and URIs to places in stores."""

import getpass
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sparktfrecord.errors import ArgumentError, PathError
from sparktfrecord.files.hadoop import Settings, core_site
from sparktfrecord.files.locations import Location
from sparktfrecord.files.s3_settings import open_s3
from sparktfrecord.files.store_settings import USER_SETTING, open_azure, open_gcs, open_hdfs
from sparktfrecord.files.stores.filesystems import Disk, FsspecStore, given_store
from sparktfrecord.files.stores.store import Store
from sparktfrecord.files.uri_parts import Uri, parse_uri

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

OPENERS: dict[str, Callable[[Uri, Settings, bool], Store]] = {
    **dict.fromkeys(("s3", "s3a", "s3n"), open_s3),
    **dict.fromkeys(("gs", "gcs"), open_gcs),
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs", "az"), open_azure),
    "hdfs": open_hdfs,
}
# Where Databricks mounts its file system, and the folder that it has the volumes in.
DBFS_MOUNT, VOLUMES_PARENT = "/dbfs", "/"

_DISK = Disk()


class Resolver:
    """Turns paths into locations, by a session's settings or on a file system of the user's."""

    def __init__(self, hadoop: Settings | None = None, filesystem: Any = None) -> None:
        self.hadoop = {} if hadoop is None else hadoop
        self._filesystem = None if filesystem is None else given_store(filesystem)
        self._stores: dict[tuple[Uri, bool], Store] = {}

    def on(self, filesystem: Any) -> "Resolver":
        return self if filesystem is None else Resolver(self.hadoop, filesystem)

    def all(self, paths: Paths) -> list[Location]:
        is_several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
        listed: list[Any] = list(paths) if is_several else [paths]  # type: ignore[arg-type]
        if not listed:
            raise ArgumentError("`path` is empty. Give at least one file, folder or glob.")
        return [self.one(path) for path in listed]

    def one(self, path: PathLike, for_writing: bool = False) -> Location:
        if not isinstance(path, str | bytes | os.PathLike) or not path:
            raise ArgumentError(f"`path` must be a file name or a URI, not {path!r}.")
        if self._filesystem and not os.fsdecode(path).startswith("file:"):
            return _on_filesystem(os.fsdecode(path), *self._filesystem)
        uri = self._qualified(path)
        if uri.scheme == "viewfs":
            uri = self._qualified(_behind_view(uri, {**core_site(), **self.hadoop}))
        if uri.scheme == "file":
            return _local(uri.path)
        if uri.scheme == "dbfs":
            return _mounted(uri)
        store = self.store(uri._replace(path=""), for_writing)
        inner = re.sub("/+", "/", uri.path).rstrip("/")
        if OPENERS[uri.scheme] in (open_s3, open_gcs):
            return Location(store, uri.host + inner, f"{uri.scheme}://")
        return Location(store, inner or "/", f"{uri.scheme}://{uri.host}")

    def store(self, root: Uri, for_writing: bool) -> Store:
        if (root, for_writing) not in self._stores:
            self._stores[root, for_writing] = OPENERS[root.scheme](root, self.hadoop, for_writing)
        return self._stores[root, for_writing]

    def _qualified(self, path: PathLike) -> Uri:
        """Take what a path leaves out from the default file system."""
        uri = parse_uri(os.fsdecode(path))
        if uri.scheme in OPENERS and not uri.host and isinstance(path, os.PathLike):
            raise PathError(
                f'A Path object has turned "{uri.scheme}://" into "{uri.scheme}:/", which names no '
                "bucket or host. Give the URI as a string."
            )
        if not uri.scheme and os.path.splitdrive(uri.path)[0]:
            return uri._replace(scheme="file")
        default = parse_uri(self.hadoop.get("fs.defaultFS") or "file:///")
        scheme = uri.scheme or default.scheme
        if scheme not in ("file", "dbfs", "viewfs", *OPENERS):
            raise PathError(
                f'The scheme "{scheme}://" is not supported. Use a local path, or a file, s3, s3a, '
                "gs, abfss, wasbs, az, hdfs, viewfs or dbfs URI."
            )
        if not uri.host and scheme == default.scheme:
            uri = default._replace(path=uri.path, query=uri.query)
        if scheme == "file":
            return _without_host(uri)
        if OPENERS.get(scheme) in (open_s3, open_gcs) and not uri.host:
            raise PathError(f'The URI names no bucket. Write it as "{scheme}://bucket/path".')
        if uri.path and not uri.path.startswith("/"):
            user = self.hadoop.get(USER_SETTING) or getpass.getuser()
            uri = uri._replace(
                path=f"/{uri.path}" if scheme == "dbfs" else f"/user/{user}/{uri.path}"
            )
        return uri


def local_uri(path: PathLike) -> str:
    """Name a local path so that no default file system applies. Hadoop does not escape it."""
    absolute = _local(os.fsdecode(path)).path
    return f"file:{absolute}" if absolute.startswith("//") else f"file:///{absolute.lstrip('/')}"


def _without_host(uri: Uri) -> Uri:
    """On Windows the host is a drive or a network share's, and "/C:/x" is "C:/x"."""
    if uri.host in ("", "localhost"):
        has_drive = uri.path.startswith("/") and os.path.splitdrive(uri.path[1:])[0].endswith(":")
        return uri._replace(path=uri.path[1:]) if has_drive else uri
    for path in (uri.host + uri.path, f"//{uri.host}{uri.path}"):
        if os.path.splitdrive(path)[0]:
            return uri._replace(path=path)
    raise PathError(
        f'"file://{uri.host}{uri.path}" names the host "{uri.host}". Start it with "file:///".'
    )


def _local(path: str) -> Location:
    expanded = os.path.expanduser(path)  # noqa: PTH111 (keeps "~name" files)
    # Only the file system knows where ".." leads from a symbolic link.
    absolute = (os.path.realpath if ".." in Path(expanded).parts else os.path.abspath)(expanded)
    return Location(_DISK, absolute.replace(os.path.sep, "/"))


def _behind_view(uri: Uri, settings: Settings) -> str:
    """Follow the longest link of the mount table that the path starts with."""
    host = uri.host or parse_uri(settings.get("fs.defaultFS") or "/").host or "default"
    table, link = f"fs.viewfs.mounttable.{host}", posixpath.normpath(uri.path or "/")
    while link.strip("/") and f"{table}.link.{link}" not in settings:
        link = posixpath.dirname(link)
    names = (f"{table}.link.{link}", f"{table}.linkMergeSlash", f"{table}.linkFallback")
    if not (target := next(filter(None, map(settings.get, names)), None)):
        raise PathError(
            f"viewfs://{uri.host}{uri.path} lies under no link of {table}. Give a path that does, "
            "or the URI behind it."
        )
    return f"{target.rstrip('/')}/{posixpath.normpath(uri.path or '/')[len(link) :].lstrip('/')}"


def _mounted(uri: Uri) -> Location:
    path = f"{uri.host}{uri.path}".strip("/")
    is_volume = path.partition("/")[0] == "Volumes"
    mount = Path(VOLUMES_PARENT, "Volumes") if is_volume else Path(DBFS_MOUNT)
    if not mount.is_dir():
        raise PathError(
            f"Cannot open dbfs:/{path}: it is reached through {mount}, which is not mounted on "
            "this machine. Give the URI of the storage behind it."
        )
    return _local(posixpath.join(VOLUMES_PARENT if is_volume else DBFS_MOUNT, path))


def _on_filesystem(path: str, store: Any, root: str) -> Location:
    if isinstance(store, FsspecStore) and not root:
        path = store.fsspec._strip_protocol(path)
    elif "://" in path:
        raise ArgumentError('With a pyarrow `filesystem`, leave "scheme://" out of the path.')
    path = posixpath.join(root, path.lstrip("/")) if root else path
    if store.is_local:
        return _local(path)
    inner = posixpath.normpath(path)
    return Location(store, "" if inner == "." else inner, f"{store.name}://")
