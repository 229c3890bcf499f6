"""How kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def _if_known(**options: Any) -> dict[str, Any]:
    """Keep those of Numba's private options that this version has. They only add speed."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


# Kernels only fill buffers that they are given. Without Numba's runtime, passing an
# array to a helper costs no reference counting.
_OPTIONS = {"error_model": "numpy"} | _if_known(_nrt=False)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **_if_known(no_cfunc_wrapper=True))(function)
    # If Numba's private names have changed, each process compiles for itself.
    with contextlib.suppress(Exception):
        from sparktfrecord.codec.kernels.cache import keep_compiled

        keep_compiled(dispatcher, function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
