"""How kernels are compiled and where the compiled code is kept."""

import contextlib
import hashlib
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching, config
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels only fill buffers that they are given. Without Numba's runtime, passing an
# array to a helper costs no reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    if _cache_folder() is not None:
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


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
    _locator_classes = (_Locator,)


class _KernelCache(caching.FunctionCache):
    _impl_class = _KernelCacheImpl

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full disk costs the next process a compile; it need not fail this one.
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
