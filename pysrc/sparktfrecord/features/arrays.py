"""Applying a plan: Arrow columns as NumPy arrays. Training and scoring both go through here."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import (
    allocate_huge,
    fixed_width_values,
    offsets_from_lengths,
)
from sparktfrecord.codec.doubles import Rounding, narrow
from sparktfrecord.codec.flatten import Leaf, dictionary_values, flatten, null_in_array
from sparktfrecord.codec.to_wire import as_int64
from sparktfrecord.errors import DataLossError, LimitError, SchemaError, TFRecordError
from sparktfrecord.features.plan import Tensor, missing_value
from sparktfrecord.schema.layout import Column, Kind

_EXACT_IN_FLOAT32 = 1 << 24


class Columns:
    def __init__(self, block: pa.Table, keeps_chunks: bool) -> None:
        """Large values are best copied once, at the end. Small ones are best joined first."""
        self._keeps_chunks = keeps_chunks
        self._columns = dict(zip(block.schema.names, block.columns, strict=True))
        self._leaves: dict[str, list[list[Leaf]]] = {}

    def leaves(self, column: Column) -> list[list[Leaf]]:
        """Return the leaves of each chunk."""
        if column.name not in self._leaves:
            chunks = self._columns[column.name].chunks
            chunks = chunks if self._keeps_chunks else [one_array(chunks)]
            self._leaves[column.name] = [[*flatten(one, column, may_split=False)] for one in chunks]
        return self._leaves[column.name]

    def shaped(self, tensors: list[Tensor]) -> tuple[list[pa.Array], list[np.ndarray]]:
        """Several tensors must be scalars that are treated alike. They are put end to end."""
        first = tensors[0]
        if len(tensors) == 1:
            parts = [shaped_values(one[first.position], first) for one in self.leaves(first.column)]
            levels = zip(*(splits for _, splits in parts), strict=True)
            return [values for values, _ in parts], [_joined_splits(level) for level in levels]
        chunks = [chunk for tensor in tensors for chunk in self._columns[tensor.name].chunks]
        try:
            return [shaped_values(Leaf(one_array(chunks), None, ()), first)[0]], []
        except TFRecordError:
            for tensor in tensors:
                self.shaped([tensor])  # So that the error names the right column.
            raise


def one_array(chunks: list[pa.Array]) -> pa.Array:
    try:
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    except pa.ArrowInvalid:
        raise LimitError("A batch holds over 2 GiB of one column. Lower `batch_size`.") from None


def _joined_splits(parts: Sequence[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    return offsets_from_lengths(np.concatenate([np.diff(splits) for splits in parts]))


def as_numbers(chunks: list[pa.Array]) -> np.ndarray:
    dtype = chunks[0].type.to_pandas_dtype()
    parts = [fixed_width_values(chunk, dtype) for chunk in chunks]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts, out=allocate_huge(sum(map(len, parts)), dtype))


def shaped_values(leaf: Leaf, tensor: Tensor) -> tuple[pa.Array, list[np.ndarray]]:
    """Return a tensor's values end to end, and the splits of each ragged level."""
    values = typed(leaf.values, tensor)
    splits = list(leaf.offsets[: tensor.ragged_rank])
    if leaf.offsets:
        if leaf.present is not None and tensor.fill is None:
            raise missing_value(tensor.name)
        unit = math.prod(tensor.inner_shape)
        if tensor.is_reshaped or not tensor.ragged_rank:
            starts = leaf.row_starts()[-1]
            _check_sizes(np.diff(starts), leaf.present, tensor, unit)
            splits = [starts // unit] if tensor.ragged_rank else []
        if leaf.present is not None and not tensor.ragged_rank:
            is_there = np.repeat(leaf.present, unit)
            values = values.take(pa.array(np.cumsum(is_there) - 1, mask=~is_there))
    if values.null_count:
        # As in TFRecord files, a null among an array's floats is NaN.
        if tensor.fill is None and not (leaf.offsets and pa.types.is_floating(values.type)):
            raise null_in_array(tensor.name) if leaf.offsets else missing_value(tensor.name)
        values = values.fill_null(math.nan if tensor.fill is None else tensor.fill)
    if tensor.fill is not None and not leaf.offsets and pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), tensor.fill, values)
    return values if tensor.levels is None else tensor.levels.numbers_of(values), splits


def _check_sizes(sizes: np.ndarray, present: np.ndarray | None, tensor: Tensor, unit: int) -> None:
    is_wrong = sizes % unit != 0 if tensor.ragged_rank else sizes != unit
    if (wrong := sizes[is_wrong if present is None else is_wrong & present]).size:
        raise SchemaError(
            f'A row of "{tensor.name}" has {wrong[0]} values, which do not make the shape '
            f"{tensor.shape}. Check `shapes`."
        )


def typed(values: pa.Array, tensor: Tensor) -> pa.Array:
    """Round to a tensor's floats as a model would itself, but change no integer."""
    wanted = tensor.type
    if isinstance(values, pa.DictionaryArray):
        values = dictionary_values(values)
    if values.type == wanted:
        return values
    if tensor.feature.kind == Kind.INT64:
        values = as_int64(values, tensor.feature)
    elif pa.types.is_decimal(values.type) and pa.types.is_floating(wanted):
        values = values.cast(pa.float64())  # As a write does. Arrow's own float32 is not nearest.
    try:
        if pa.types.is_boolean(wanted) and not values.cast(wanted).cast(values.type).equals(values):
            raise pa.ArrowInvalid("it is neither 0 nor 1")
        converted = values.cast(wanted, safe=not pa.types.is_floating(wanted))
        if (values.type, wanted) == (pa.float64(), pa.float32()):
            _refuse_overflow(values, converted)
        return converted
    except pa.ArrowInvalid as error:
        raise DataLossError(
            f'Column "{tensor.name}" holds a value that would change as {wanted}: '
            f"{error}. Round or rescale it."
        ) from None


def _refuse_overflow(doubles: pa.Array, floats: pa.Array) -> None:
    if np.isinf(fixed_width_values(floats, np.float32)).any():
        overflowed = doubles.filter(pc.and_(pc.is_inf(floats), pc.is_finite(doubles)))
        if len(overflowed):
            raise pa.ArrowInvalid(f"{overflowed[0].as_py():g} would become infinite")


def side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """Joining rows and then turning the matrix is several times quicker than joining columns."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.T for part in parts]).T


def as_matrix(tensors: list[Tensor], columns: Columns, rows: int) -> np.ndarray:
    parts = []
    for tensor in tensors:
        values = as_numbers(columns.shaped([tensor])[0])
        parts.append(as_float32(values, tensor.name).reshape(rows, -1))
    return np.ascontiguousarray(side_by_side(parts))


def as_float32(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype == np.float64:
        rounding = Rounding()
        floats = narrow(pa.array(values), name, rounding)
        if example := rounding.changed_whole_number:
            raise _changed_by_stacking(name, *example)
        return floats
    floats = values.astype(np.float32, copy=False)
    if values.dtype == np.int64 and len(values):
        large = np.flatnonzero((values > _EXACT_IN_FLOAT32) | (values < -_EXACT_IN_FLOAT32))
        for index in large:
            if int(values[index]) != int(floats[index]):
                raise _changed_by_stacking(name, int(values[index]), int(floats[index]))
    return floats


def _changed_by_stacking(name: str, before: int, after: int) -> DataLossError:
    return DataLossError(
        f'Column "{name}" holds {before}, which would become {after} in a matrix of 32-bit '
        "floats. Scale it, leave it out of `features`, or do not stack."
    )
