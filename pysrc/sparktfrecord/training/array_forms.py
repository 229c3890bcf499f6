"""Cutting a block into batches of NumPy, PyTorch or JAX arrays."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.doubles import Rounding, narrow
from sparktfrecord.errors import DataLossError
from sparktfrecord.features.arrays import Values
from sparktfrecord.features.tensors import Spec
from sparktfrecord.training.bundles import Bundles
from sparktfrecord.training.loader import Block
from sparktfrecord.training.options import JAX, TORCH

# A form is an `output`, or this: NumPy arrays in the types that JAX would cut them to.
NARROW = "narrow"


class Ragged(NamedTuple):
    """Rows of varying length: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    # Another Ragged, for arrays of arrays.
    values: Any
    row_splits: Any


class Sparse(NamedTuple):
    """Sparse vectors as compressed rows, as in SciPy's `csr_array` or a `torch.nn.EmbeddingBag`."""

    values: Any
    indices: Any
    row_splits: Any


def batches_in(block: Block, bundles: Bundles, form: str) -> Iterator[Any]:
    parts = [_batches_of(*pair, block, form) for pair in _by_output(bundles, block)]
    return map(bundles.structured, zip(*parts, strict=True))


def _by_output(bundles: Bundles, block: Block) -> list[tuple[Spec, Values]]:
    found = {}
    for members, values in zip(bundles.members, block.values, strict=True):
        share = len(values.flat) // len(members)
        for number, position in enumerate(members):
            own = Values(values.flat[number * share : (number + 1) * share])
            found[position] = own if len(members) > 1 else values
    return [(spec, found[position]) for position, spec in enumerate(bundles.specs)]


def _batches_of(spec: Spec, values: Values, block: Block, form: str) -> Iterator[Any]:
    flat, finish = _in_form(values.flat, spec.name, form), _finisher(form, spec)
    if not spec.ragged_rank:
        return map(finish, flat.reshape(block.count, block.size, *spec.inner_shape))
    items, numbers = flat.reshape(-1, *spec.inner_shape), _finisher(form, None)

    def batch(number: int) -> Any:
        start, end, levels = number * block.size, (number + 1) * block.size, []
        for splits in values.splits:
            own = splits[start : end + 1]
            start, end = own[0], own[-1]
            levels.append(own - start)
        if spec.is_padded:
            sizes = [int(level[-1]) // max(1, len(level) - 1) for level in levels]
            return finish(items[start:end].reshape(block.size, *sizes, *spec.inner_shape))
        found = finish(items[start:end])
        if values.indices is not None:
            return Sparse(found, numbers(values.indices[start:end]), numbers(levels[0]))
        for level in reversed(levels):
            found = Ragged(found, numbers(level))
        return found

    return map(batch, range(block.count))


def _in_form(flat: Any, name: str, form: str) -> np.ndarray:
    if isinstance(flat, pa.Array):
        return np.asarray(flat.to_numpy(zero_copy_only=False))
    if (
        form in (JAX, NARROW)
        and flat.itemsize == 8
        and not sys.modules["jax"].config.jax_enable_x64
    ):
        return _narrowed(flat, name)
    return np.asarray(flat if flat.flags.writeable else flat.copy())


def _narrowed(wide: np.ndarray, name: str) -> np.ndarray:
    """Doubles round as any model's input would, unless that changes whole numbers such as IDs."""
    if wide.dtype == np.float64:
        rounding = Rounding()
        narrow_values = narrow(pa.array(wide), name, rounding, "Rescale it, or set JAX_ENABLE_X64.")
        change = rounding.changed_whole_number
    else:
        narrow_values = wide.astype(np.int32)
        changed = np.flatnonzero(narrow_values != wide)
        change = (int(wide[changed[0]]), int(narrow_values[changed[0]])) if len(changed) else None
    if change:
        raise DataLossError(
            f'Column "{name}" holds {change[0]}, which JAX would cut to {change[1]}. Use `encode` '
            "or `normalize` on it, leave it out of `features`, or set JAX_ENABLE_X64."
        )
    return narrow_values


def _finisher(form: str, spec: Spec | None) -> Callable[[np.ndarray], Any]:
    """Neither PyTorch nor JAX has tensors of bytes."""
    if spec and spec.has_bytes:
        return np.asarray
    if form == TORCH:
        return sys.modules["torch"].from_numpy
    return sys.modules["jax"].device_put if form == JAX else np.asarray
