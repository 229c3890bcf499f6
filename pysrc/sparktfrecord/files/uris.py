"""Paths and URIs, read as Hadoop reads them, as places on a pyarrow file system."""

import getpass
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.errors import ArgumentError, PathError
from sparktfrecord.files.hadoop import Settings, refuse_unhonoured, s3_from_hadoop
from sparktfrecord.files.locations import BUCKET_SCHEMES, Location

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

# A relative path on a Hadoop file system starts from this user's home.
USER_SETTING = "user.name"

_HADOOP_SCHEMES = ("hdfs", "viewfs")
# People paste keys with a "/" unescaped, which would end the host. Digits there are a port.
_CREDENTIALS = re.compile(r"(?<=://)[^/@:]*:(?!\d+/)[^@]*@")
# Any other "?" belongs to a glob.
_SETTINGS_QUERY = re.compile(r"\?\w+=.*", re.DOTALL)


class Uri(NamedTuple):
    scheme: str
    host: str
    path: str
    credentials: str = ""
    query: str = ""


def parse_uri(text: str) -> Uri:
    """As in Hadoop, a colon before the first slash ends a scheme, and "%" and "#" are plain."""
    if ":" not in text.partition("/")[0] or Path(text).drive:
        return Uri("", "", text)
    credentials = _CREDENTIALS.match(text, text.index(":") + len("://"))
    bare = text.replace(credentials[0], "", 1) if credentials else text
    parts = urlsplit(quote(bare, ":/+", errors="surrogateescape"))
    host, path = (unquote(part, errors="surrogateescape") for part in (parts.netloc, parts.path))
    if not parts.scheme and not bare.partition("/")[0].endswith(":"):
        return Uri("", "", text)
    if not parts.scheme or not (host or path.startswith("/")):
        raise PathError(
            f'"{bare}" is not a URI, but it starts like one. Write a URI as "scheme://host/path", '
            'and a local name that has a colon with "./" before it.'
        )
    query = None if parts.scheme == "file" else _SETTINGS_QUERY.search(host + path)
    if query:
        host, path = host[: query.start()], path[: max(0, query.start() - len(host))]
    return Uri(
        parts.scheme, host, path, credentials[0] if credentials else "", query[0] if query else ""
    )


class Resolver:
    """Turns paths into locations, opening each file system once."""

    def __init__(self, hadoop: Settings | None = None) -> None:
        self.hadoop = hadoop or {}
        self._filesystems: dict[str, fs.FileSystem] = {"": fs.LocalFileSystem()}

    def all(self, paths: Paths) -> list[Location]:
        is_several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
        listed: list[Any] = list(paths) if is_several else [paths]  # type: ignore[arg-type]
        if not listed:
            raise ArgumentError("`path` is empty. Give at least one file, folder or glob.")
        return [self.one(path) for path in listed]

    def one(self, path: PathLike, for_writing: bool = False) -> Location:
        uri = self._qualified(path)
        if uri.scheme == "file":
            return self._local(uri.path)
        self.check_settings(uri, for_writing)
        return self._remote(uri)

    def check_settings(self, uri: Uri, for_writing: bool) -> None:
        refuse_unhonoured(self.hadoop, BUCKET_SCHEMES.get(uri.scheme), uri.host, for_writing)

    def _qualified(self, path: PathLike) -> Uri:
        """Take what a path leaves out from the default file system."""
        if not isinstance(path, str | bytes | os.PathLike) or not path:
            raise ArgumentError(f"`path` must be a file name or a URI, not {path!r}.")
        uri = parse_uri(os.fsdecode(path))
        if uri.scheme not in ("", "file") and not uri.host and isinstance(path, os.PathLike):
            raise PathError(
                f'A Path object has turned "{uri.scheme}://" into "{uri.scheme}:/", which names no '
                "bucket or host. Give the URI as a string."
            )
        default = parse_uri(self.hadoop.get("fs.defaultFS") or "file:///")
        scheme = uri.scheme or default.scheme
        if scheme not in ("file", *BUCKET_SCHEMES, *_HADOOP_SCHEMES):
            raise PathError(
                f'The scheme "{scheme}://" is not supported. '
                "Use a local path, or a file, s3, s3a, gs or hdfs URI."
            )
        if not uri.host and scheme == default.scheme:
            uri = default._replace(path=uri.path, query=uri.query)
        if scheme == "file" and uri.host not in ("", "localhost"):
            raise PathError(f'"{path}" names the host "{uri.host}". Start it with "file:///".')
        if scheme in BUCKET_SCHEMES and not uri.host:
            raise PathError(f'The URI names no bucket. Write it as "{scheme}://bucket/path".')
        if scheme != "file" and uri.path and not uri.path.startswith("/"):
            user = self.hadoop.get(USER_SETTING) or getpass.getuser()
            uri = uri._replace(path=f"/user/{user}/{uri.path}")
        return uri

    def _local(self, path: str) -> Location:
        absolute = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (keeps "~name" files)
        # Only the file system knows where ".." leads from a symbolic link.
        normal = absolute.resolve() if ".." in absolute.parts else absolute
        return Location(self._filesystems[""], normal.as_posix())

    def _remote(self, uri: Uri) -> Location:
        path = re.sub("/+", "/", uri.path).rstrip("/")
        if uri.scheme in BUCKET_SCHEMES:
            prefix, path = f"{uri.scheme}://", uri.host + path
        else:
            prefix, path = f"{uri.scheme}://{uri.host}", path or "/"
        scheme = BUCKET_SCHEMES.get(uri.scheme, uri.scheme)
        root = f"{scheme}://{uri.credentials}{uri.host}/{uri.query}"
        if root not in self._filesystems:
            has_own_settings = uri.credentials or uri.query
            try:
                configured = None
                if scheme == "s3" and not has_own_settings:
                    configured = s3_from_hadoop(self.hadoop, uri.host)
                self._filesystems[root] = configured or fs.FileSystem.from_uri(root)[0]
            except (OSError, pa.ArrowException) as error:
                # Arrow's message may quote the URI, and with it the credentials.
                reason = "the settings in the URI were refused" if has_own_settings else error
                raise PathError(f"Cannot open {prefix}{path}: {reason}.") from None
        return Location(self._filesystems[root], path, prefix)
