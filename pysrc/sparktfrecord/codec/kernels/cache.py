"""Keeping compiled kernels between processes. This alone leans on Numba's private names."""

import contextlib
import hashlib
import pickle
import tempfile
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, config, serialize


def keep_compiled(dispatcher: Any, function: Any) -> None:
    if _cache_folder() is not None:
        dispatcher._cache = _KernelCache(function)


@cache
def _cache_folder() -> Path | None:
    """Return a folder named after all the kernels' source, or None if it cannot be written.

    Numba's own cache would sit inside the package, and would miss an edit to a helper in
    another file.
    """
    digest = hashlib.sha256(f"{numba.__version__} {config.BOUNDSCHECK}".encode())
    kernels = resources.files("sparktfrecord.codec.kernels")
    for source in sorted(kernels.iterdir(), key=lambda entry: entry.name):
        if source.name.endswith(".py"):
            digest.update(source.read_bytes())
    folder = platformdirs.user_cache_path("sparktfrecord") / "kernels" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _Locator(caching._CacheLocator):
    def __init__(self, source_file: str) -> None:
        self._py_file = source_file

    @classmethod
    def from_function(cls, function: Any, source_file: str) -> "_Locator":
        return cls(source_file)

    def get_cache_path(self) -> str:
        return str(_cache_folder())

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
