"""HDFS through hdfs-native, which knows name services and needs no JVM."""

import contextlib
import getpass
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import TFRecordError
from sparktfrecord.files.stores.remote_files import Fetched, RemoteFile, writable
from sparktfrecord.files.stores.store import Store, connection

# The client keeps idle connections to data nodes for 3 seconds, in one cache for the process. A
# fork, such as a PyTorch worker, would hang on those of its parent, so it waits until they expire.
_KEPT_CONNECTION_SECONDS = 3.1
_connected: set[int] = set()


@dataclass(frozen=True, repr=False)
class Hdfs(Store):
    """`settings` are laid over the files in each machine's HADOOP_CONF_DIR."""

    url: str | None
    settings: tuple[tuple[str, str], ...] = ()
    user: str | None = None
    umask: int = 0o022
    replication: int | None = None

    creates_once = removes_empty_folders = True

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        with _translated():
            yield connection(Hdfs._connect, self, "HADOOP_")

    def _connect(self) -> Any:
        if _connected and os.getpid() not in _connected:
            time.sleep(_KEPT_CONNECTION_SECONDS)
        _connected.add(os.getpid())
        # Spark's executors act as the driver's user, whichever account runs them.
        if self.user and self.user != getpass.getuser():
            os.environ.setdefault("HADOOP_USER_NAME", self.user)
        return import_extra("hdfs_native", "hdfs").Client(self.url, dict(self.settings))

    def info(self, path: str) -> fs.FileInfo:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._client() as client:
            return _file_info(client.get_file_info(path))
        return fs.FileInfo(path, fs.FileType.NotFound)

    def entries(self, path: str) -> list[fs.FileInfo]:
        with self._client() as client:
            return [_file_info(one) for one in client.list_status(path) if one.path != path]

    def open(self, path: str, span: tuple[int, int] | None = None) -> pa.NativeFile:
        with self._client() as client:
            reader = client.read(path)

        def fetch(start: int, end: int) -> Fetched:
            size = min(end, reader.size) - start
            with _translated():
                return Fetched(reader.read_range(start, size) if size > 0 else b"", reader.size, "")

        return RemoteFile.opened(fetch, span)

    def create(self, path: str) -> pa.NativeFile:
        with self._client() as client:
            from hdfs_native import WriteOptions

            options = WriteOptions(
                replication=self.replication,
                permission=0o666 & ~self.umask,
                overwrite=True,
                create_parent=False,
            )
            return writable(client.create(path, options), _translated)

    def make_folder(self, path: str) -> None:
        with self._client() as client:
            client.mkdirs(path, 0o777 & ~self.umask, create_parent=True)

    def move(self, source: str, target: str) -> None:
        with self._client() as client:
            client.rename(source, target, overwrite=True)

    def move_to_new(self, source: str, target: str) -> bool:
        with contextlib.suppress(FileExistsError), self._client() as client:
            client.rename(source, target, overwrite=False)
            return True
        return False

    def delete_file(self, path: str) -> None:
        with self._client() as client:
            client.delete(path, recursive=False)

    def delete_folder(self, path: str) -> None:
        with self._client() as client:
            client.delete(path, recursive=True)

    delete_if_empty = delete_file


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except TFRecordError:
        raise
    except (OSError, RuntimeError, NotImplementedError) as error:
        # A name node's refusal comes with its Java trace.
        reason = str(error).replace("\\n", "\n").partition("\n")[0].rstrip(".")
        kind = type(error) if isinstance(error, OSError) else OSError
        raise kind(reason) from None


def _file_info(status: Any) -> fs.FileInfo:
    kind = fs.FileType.Directory if status.isdir else fs.FileType.File
    size = None if status.isdir else status.length
    return fs.FileInfo(status.path, kind, size=size, mtime_ns=status.modification_time * 10**6)
