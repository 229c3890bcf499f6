"""Paths and URIs as places on a pyarrow file system."""

import contextlib
import getpass
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.errors import ArgumentError, PathError, TFRecordError
from sparktfrecord.storage.s3 import Settings, s3_from_hadoop

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Item = TypeVar("Item")
Result = TypeVar("Result")

# A query is told from a glob's "?" by its "name=", and a secret from a port by its digits.
_URI = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]+)://(?P<secret>[^/@:]*:(?!\d+/)[^@]*@)?(?P<host>[^/?]*)"
    r"(?P<path>.*?)(?P<query>\?\w+=.*)?",
    re.IGNORECASE | re.DOTALL,
)
_FILE_SCHEME = re.compile(r"file:(//(localhost)?)?(?=/)", re.IGNORECASE)
_BUCKET_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "gcs": "gs"}
# A relative path on a Hadoop file system starts from this user's home.
USER_SETTING = "user.name"
_HADOOP_SCHEMES = ("hdfs", "viewfs")
_REMOTE_REQUESTS_AT_ONCE = 16
_DELETE_ATTEMPTS = 10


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
        scheme = _BUCKET_SCHEMES.get(self.prefix.removesuffix("://"))
        return f"{scheme}://{self.path}" if scheme else str(self)

    @property
    def is_in_bucket(self) -> bool:
        return self.prefix.removesuffix("://") in _BUCKET_SCHEMES

    @property
    def is_local(self) -> bool:
        return not self.prefix

    def relative_to(self, folder: "Location") -> str:
        return self.path[len(folder.path) :].lstrip("/")

    @contextlib.contextmanager
    def explained(self, action: str) -> Iterator[None]:
        """Report a file system's failure as ours, naming this place."""
        try:
            yield
        except TFRecordError:
            raise
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            raise PathError(f"Cannot {action} {self}: {reason}.") from None

    def info(self) -> fs.FileInfo:
        with self.explained("reach"):
            return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def entries(self) -> list[fs.FileInfo]:
        """List a folder by name. One that does not exist is empty."""
        with self.explained("list"):
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(found, key=lambda entry: entry.base_name)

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


class Resolver:
    """Turns paths into locations, opening each file system once."""

    def __init__(self, hadoop: Settings = lambda name: None) -> None:
        self._hadoop = hadoop
        self._filesystems: dict[str, fs.FileSystem] = {"": fs.LocalFileSystem()}

    def all(self, paths: Paths) -> list[Location]:
        is_several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
        listed: list[Any] = list(paths) if is_several else [paths]  # type: ignore[arg-type]
        if not listed:
            raise ArgumentError("`path` is empty. Give at least one file, folder or glob.")
        return [self.one(path) for path in listed]

    def one(self, path: PathLike) -> Location:
        if not isinstance(path, str | bytes | os.PathLike) or not path:
            raise ArgumentError(f"`path` must be a file name or a URI, not {path!r}.")
        text = os.fsdecode(path)
        if scheme := _FILE_SCHEME.match(text):
            return self._local(text[scheme.end() :])
        if uri := _URI.fullmatch(text):
            return self._remote(uri)
        default = self._hadoop("fs.defaultFS") or "file:"
        if default.startswith("file:"):
            return self._local(text)
        if not text.startswith("/"):
            text = f"/user/{self._hadoop(USER_SETTING) or getpass.getuser()}/{text}"
        return self.one(default.rstrip("/") + text)

    def _local(self, path: str) -> Location:
        absolute = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (keeps "~name" files)
        # Only the file system knows where ".." leads from a symbolic link.
        normal = absolute.resolve() if ".." in absolute.parts else absolute
        return Location(self._filesystems[""], normal.as_posix())

    def _remote(self, uri: re.Match[str]) -> Location:
        scheme, host = uri["scheme"].lower(), uri["host"]
        path = re.sub("/+", "/", uri["path"]).rstrip("/")
        if scheme in _BUCKET_SCHEMES:
            prefix, path = f"{scheme}://", host + path
        elif scheme in _HADOOP_SCHEMES:
            prefix, path = f"{scheme}://{host}", path or "/"
        else:
            raise PathError(
                f'The scheme "{scheme}://" is not supported. '
                "Use a local path, or a file, s3, s3a, gs or hdfs URI."
            )
        root = f"{_BUCKET_SCHEMES.get(scheme, scheme)}://{uri['secret'] or ''}{host}/"
        root += uri["query"] or ""
        if root not in self._filesystems:
            has_own_settings = uri["secret"] or uri["query"]
            try:
                configured = None
                if root.startswith("s3:") and not has_own_settings:
                    configured = s3_from_hadoop(self._hadoop, host)
                self._filesystems[root] = configured or fs.FileSystem.from_uri(root)[0]
            except (OSError, pa.ArrowException) as error:
                # Arrow's message may quote the URI, and with it the credentials.
                reason = "the settings in the URI were refused" if has_own_settings else error
                raise PathError(f"Cannot open {prefix}{path}: {reason}.") from None
        return Location(self._filesystems[root], path, prefix)


def for_each(
    function: Callable[[Item], Result], items: Iterable[Item], is_local: bool
) -> list[Result]:
    """Apply a small file operation to many items; on a remote store, many at a time."""
    if is_local:
        return [function(item) for item in items]
    with ThreadPoolExecutor(_REMOTE_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, items))
