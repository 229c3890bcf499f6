"""Keeping compiled kernels between processes. This alone leans on Numba's private names."""

import atexit
import contextlib
import hashlib
import importlib.util
import os
import pickle
import shutil
import tempfile
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize

SENT_PACKAGE = "sparktfrecord_kernels"


def keep_compiled(dispatcher: Any, function: Any) -> None:
    if cache_folder() is not None:
        dispatcher._cache = _KernelCache(function)


@cache
def cache_folder() -> Path | None:
    """Return a folder named after all the kernels' source, or None if it cannot be written.

    Numba's own cache would sit inside the package, and would miss an edit to a helper in
    another file.
    """
    digest = hashlib.sha256(f"{numba.__version__} {config.BOUNDSCHECK}".encode())
    kernels = resources.files("sparktfrecord.codec.kernels")
    for source in sorted(kernels.iterdir(), key=lambda entry: entry.name):
        if source.name.endswith(".py"):
            digest.update(source.read_bytes())
    folder = _user_cache() / "kernels" / digest.hexdigest()[:16]
    if not _is_writable(folder):
        if _sent_kernels(folder.name) is None:
            return None
        atexit.register(shutil.rmtree, private := tempfile.mkdtemp(prefix="sparktfrecord-"), True)
        folder = Path(private, folder.name)
    with contextlib.suppress(OSError):
        _adopt_sent_kernels(folder)
    return folder


def _user_cache() -> Path:
    try:
        import platformdirs
    except ModuleNotFoundError:
        # Executors need not have it. This is the folder that it gives on Linux.
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        return Path(home, "sparktfrecord")
    return platformdirs.user_cache_path("sparktfrecord")


def _is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False


def _sent_kernels(digest: str) -> Any:
    """On an executor: the package of kernels that the driver has compiled, if it has sent one."""
    package = f"{SENT_PACKAGE}_{digest}"
    return resources.files(package) if importlib.util.find_spec(package) else None


def _adopt_sent_kernels(folder: Path) -> None:
    """Numba's index says which processor each is for, so a wrong one is never loaded."""
    sent = _sent_kernels(folder.name)
    folder.mkdir(exist_ok=True)
    # An index comes after the code that it lists.
    for file in sorted(sent.iterdir() if sent else (), key=lambda one: one.name.endswith(".nbi")):
        if file.name.endswith((".nbc", ".nbi")) and not (folder / file.name).exists():
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
                copy.write(file.read_bytes())
            Path(copy.name).replace(folder / file.name)


class _Locator(caching._CacheLocator):
    def __init__(self, source_file: str) -> None:
        self._py_file = source_file

    @classmethod
    def from_function(cls, function: Any, source_file: str) -> "_Locator":
        return cls(source_file)

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return "in the folder's name"

    def get_disambiguator(self) -> str:
        return "0"


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    """Adds a checksum, since damaged machine code would load and run."""

    _locator_classes = (_Locator,)

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(content).digest(), content

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, content = stored
        if hashlib.sha256(content).digest() != digest:
            raise ValueError("damaged")
        return super().rebuild(context, pickle.loads(content))


class _KernelCache(caching.FunctionCache):
    """Whatever goes wrong here costs a compile, and no more."""

    _impl_class = _KernelCacheImpl

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:
            # A damaged index would keep the new code from being saved.
            with contextlib.suppress(Exception):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)
