"""Applying a plan: Arrow columns as NumPy arrays. Training and scoring both go through here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import (
    allocate_huge,
    fixed_width_values,
    numpy_type,
    offsets_from_lengths,
)
from sparktfrecord.codec.contents import decoded_leaf
from sparktfrecord.codec.doubles import Rounding, narrow
from sparktfrecord.codec.flatten import Leaf, dictionary_values, flatten, null_in_array
from sparktfrecord.codec.to_wire import as_int64
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.errors import DataLossError, LimitError, SchemaError, TFRecordError
from sparktfrecord.features.options import LONGEST
from sparktfrecord.features.padding import Flat, padded
from sparktfrecord.features.tensors import Output, Scaling, Stack, Tensor, missing_value
from sparktfrecord.features.values import as_doubles
from sparktfrecord.schema.layout import Column, Kind
from sparktfrecord.schema.tensors import IMAGE

_STACKING_REMEDY = "Use `normalize` on it, leave it out of `features`, or do not stack it."
EXACT_IN_FLOAT32 = 1 << 24
# Padding or one-hot rows may make this many values of a block that could be smaller.
_MAX_MADE_VALUES = 1 << 23


@dataclass
class Values:
    """One tensor over a block of rows."""

    # End to end: numbers in NumPy, bytes in Arrow.
    flat: Flat
    # For each ragged level of its spec, where each array starts in the next level.
    splits: list[np.ndarray] = field(default_factory=list)
    # For a sparse vector, each value's place in its row.
    indices: np.ndarray | None = None


class Columns:
    """A block of rows, of which `values()` makes each tensor of a plan.

    With more than `least_rows`, a block that would take too much room raises BatchTooLarge.
    """

    def __init__(
        self,
        block: pa.Table,
        batch_size: int = 1,
        least_rows: float = math.inf,
        keeps_chunks: bool = False,
    ) -> None:
        """Large values are best copied once, at the end. Small ones are best joined first."""
        self._rows, self._batch_size, self._keeps_chunks = len(block), batch_size, keeps_chunks
        self._least_rows = least_rows
        self._columns = dict(zip(block.schema.names, block.columns, strict=True))
        self._leaves: dict[Column, list[list[Leaf]]] = {}

    def leaves(self, column: Column) -> list[list[Leaf]]:
        """Return the leaves of each chunk."""
        if column not in self._leaves:
            values = self._columns[column.name]
            chunks = (values.cast(column.type) if values.type == pa.null() else values).chunks
            chunks = chunks if self._keeps_chunks else [one_array(chunks)]
            may_split = self._rows > self._least_rows
            self._leaves[column] = [[*flatten(one, column, may_split)] for one in chunks]
        return self._leaves[column]

    def own_leaves(self, tensor: Tensor) -> list[Leaf]:
        """Return a tensor's leaf in each chunk, decoded."""
        leaves = [own[tensor.position] for own in self.leaves(tensor.column)]
        if not (decoding := tensor.decoding):
            return leaves
        if decoding.form == IMAGE:
            pixels = math.prod(size or 1 for size in tensor.shape[-3:])
            self._make_room(pixels * sum(len(leaf.values) for leaf in leaves) // 4, 1)
        name, column = tensor.name, tensor.column.name
        return [decoded_leaf(leaf, decoding, tensor.shape, name, column) for leaf in leaves]

    def values(self, output: Output) -> Values:
        if isinstance(output, Stack):
            return self._stacked(output)
        parts = [shaped_values(leaf, output) for leaf in self.own_leaves(output)]
        flat = _joined([values for values, _ in parts])
        splits = [_joined_splits(level) for level in zip(*(one for _, one in parts), strict=True)]
        if output.sparse_size is not None:
            indices = as_numbers(
                [leaves[0].values for leaves in self.leaves(output.column)]
            ).astype(np.int64)
            _check_indices(indices, output.name, output.sparse_size)
            return Values(flat, splits, indices)
        if output.scaling:
            flat = _scaled(flat, output.scaling, output.name)
        if output.is_padded:
            least = self._batch_size if output.pad == LONGEST or output.ragged_rank > 1 else 1
            flat, splits = padded(
                flat, splits, output, self._batch_size, lambda count: self._make_room(count, least)
            )
            splits = splits[: output.spec.ragged_rank]
        if output.is_one_hot and output.levels:
            self._make_room(len(flat) * output.levels.classes, 1)
            flat = _one_hot(flat, output.levels.classes)
        return Values(flat, splits)

    def end_to_end(self, tensors: Sequence[Tensor]) -> Flat:
        """Return several tensors of single values, all of one type, one after the other."""
        parts = []
        for key, group in groupby(tensors, treatment):
            alike = list(group)
            if key is None or len(alike) == 1:
                parts += [self.values(tensor).flat for tensor in alike]
                continue
            chunks = [chunk for one in alike for chunk in self._columns[one.column.name].chunks]
            try:
                values = shaped_values(Leaf(one_array(chunks), None, ()), alike[0])[0]
            except (TFRecordError, pa.ArrowException):
                # Convert the tensors one by one, so that an error names the right column.
                parts += [self.values(tensor).flat for tensor in alike]
            else:
                parts.append(_joined([values]))
        if isinstance(parts[0], pa.Array):
            return one_array(parts)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _stacked(self, stack: Stack) -> Values:
        members = [self.values(member) for member in stack.members]
        parts = [
            as_float32(one.flat, member.name)
            for one, member in zip(members, stack.members, strict=True)
        ]
        if not stack.is_matrix:
            return Values(parts[0], members[0].splits)
        matrix = side_by_side([part.reshape(self._rows, -1) for part in parts])
        return Values(np.ascontiguousarray(matrix).reshape(-1))

    def _make_room(self, count: int, least_rows: int) -> None:
        if count > _MAX_MADE_VALUES and self._rows > max(self._least_rows, least_rows):
            raise BatchTooLarge


def treatment(tensor: Tensor) -> Any:
    """Return what tensors of single values must share to be converted together, if they can be."""
    if (
        tensor.vocabulary
        or tensor.levels
        or tensor.scaling
        or tensor.decoding
        or tensor.name != tensor.column.name
    ):
        return None
    return tensor.column.type, tensor.type, tensor.is_whole, tensor.fill


def one_array(chunks: list[pa.Array]) -> pa.Array:
    try:
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    except pa.ArrowInvalid:
        raise LimitError("A batch holds over 2 GiB of one column. Lower `batch_size`.") from None


def _joined(chunks: list[pa.Array]) -> Flat:
    return one_array(chunks) if chunks[0].type == pa.binary() else as_numbers(chunks)


def _joined_splits(parts: Sequence[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    return offsets_from_lengths(np.concatenate([np.diff(splits) for splits in parts]))


def as_numbers(chunks: list[pa.Array]) -> np.ndarray:
    dtype = numpy_type(chunks[0].type)
    parts = [fixed_width_values(chunk, dtype) for chunk in chunks]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts, out=allocate_huge(sum(map(len, parts)), dtype))


def sized_values(leaf: Leaf, tensor: Tensor) -> tuple[pa.Array, list[np.ndarray]]:
    """Return a tensor's values end to end, with nulls, and the splits of each ragged level."""
    values = typed(leaf.values, tensor)
    splits = list(leaf.offsets[: tensor.ragged_rank])
    if not leaf.offsets:
        return values, splits
    unit = math.prod(tensor.inner_shape)
    if tensor.is_reshaped or not tensor.ragged_rank:
        starts = leaf.row_starts()[-1]
        sizes = np.diff(starts)
        _check_sizes(sizes if leaf.present is None else sizes[leaf.present], tensor, unit)
        splits = [starts // unit] if tensor.ragged_rank else []
    if not tensor.is_reshaped:
        for offsets, size in zip(leaf.offsets[1:], tensor.shape[1:], strict=True):
            if size and (wrong := (sizes := np.diff(offsets))[sizes != size]).size:
                raise _wrong_size(tensor, f"an inner array of {wrong[0]}")
    if leaf.present is not None and not tensor.ragged_rank:
        is_there = np.repeat(leaf.present, unit)
        values = values.take(pa.array(np.cumsum(is_there) - 1, mask=~is_there))
    return values, splits


def shaped_values(leaf: Leaf, tensor: Tensor) -> tuple[pa.Array, list[np.ndarray]]:
    """Return `sized_values` with no nulls left, and as ids if they are encoded."""
    if leaf.offsets and leaf.present is not None and not tensor.takes_missing:
        raise missing_value(tensor.name)
    values, splits = sized_values(leaf, tensor)
    if tensor.vocabulary or (tensor.fill is not None and not leaf.offsets):
        values = nan_as_null(values)
    if values.null_count and tensor.fill is not None:
        values = values.fill_null(tensor.fill)
    if tensor.vocabulary:
        return pa.array(tensor.vocabulary.ids_of(values)), splits
    if values.null_count:
        # As in TFRecord files, a null among an array's floats is NaN.
        if not (leaf.offsets and pa.types.is_floating(values.type)):
            raise null_in_array(tensor.name) if leaf.offsets else missing_value(tensor.name)
        values = values.fill_null(math.nan)
    return pa.array(tensor.levels.numbers_of(values)) if tensor.levels else values, splits


def nan_as_null(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values
    is_nan = np.isnan(fixed_width_values(values, numpy_type(values.type)))
    return pc.if_else(is_nan, None, values) if is_nan.any() else values


def _check_sizes(sizes: np.ndarray, tensor: Tensor, unit: int) -> None:
    if (wrong := sizes[sizes % unit != 0 if tensor.ragged_rank else sizes != unit]).size:
        raise _wrong_size(tensor, str(wrong[0]))


def _wrong_size(tensor: Tensor, found: str) -> SchemaError:
    remedy = (
        "Check `shapes`."
        if tensor.is_reshaped
        else "To pad or cut such rows, give this column a length in `pad` for the training batches."
    )
    return SchemaError(
        f'A row of "{tensor.name}" has {found} values, which do not make the shape '
        f"{tensor.shape}. {remedy}"
    )


def _check_indices(indices: np.ndarray, name: str, size: int) -> None:
    if indices.max(initial=-1) >= size:
        raise SchemaError(
            f'A vector of "{name}" is longer than the {size} values that the plan was made for. '
            "Make the vectors as they were in training."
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
        values = as_doubles(values, is_nearest=wanted == pa.float64())
    elif tensor.is_whole:
        values = nan_as_null(values)
    try:
        if pa.types.is_boolean(wanted) and not values.cast(wanted).cast(values.type).equals(values):
            raise pa.ArrowInvalid("it is neither 0 nor 1")
        converted = values.cast(wanted, safe=tensor.is_whole or not pa.types.is_floating(wanted))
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


def _scaled(numbers: np.ndarray, scaling: Scaling, name: str) -> np.ndarray:
    rows = numbers.reshape(-1, len(scaling.means))
    try:
        with np.errstate(over="raise"):
            centred = np.subtract(rows, scaling.means, dtype=np.float64)
            return np.divide(centred, scaling.deviations, out=centred).astype(np.float32).ravel()
    except FloatingPointError:
        raise DataLossError(
            f'Column "{name}" holds a value so far from the mean that it would be infinite as a '
            "32-bit float. Clip it, or filter those rows out."
        ) from None


def _one_hot(numbers: np.ndarray, classes: int) -> np.ndarray:
    """A number that is no class, as padding is, gives a row of zeros."""
    rows = np.zeros((len(numbers), classes), np.float32)
    (real,) = np.nonzero((numbers >= 0) & (numbers < classes))
    rows[real, numbers[real]] = 1
    return rows.ravel()


def side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """Joining rows and then turning the matrix is several times quicker than joining columns."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.T for part in parts]).T


def as_float32(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype == np.float64:
        rounding = Rounding()
        floats = narrow(pa.array(values), name, rounding, _STACKING_REMEDY)
        if example := rounding.changed_whole_number:
            raise _changed_by_stacking(name, *example)
        return floats
    floats = values.astype(np.float32, copy=False)
    if values.dtype.kind in "iu" and values.itemsize > 2 and len(values):
        large = np.flatnonzero((values > EXACT_IN_FLOAT32) | (values < -EXACT_IN_FLOAT32))
        for index in large:
            if int(values[index]) != int(floats[index]):
                raise _changed_by_stacking(name, int(values[index]), int(floats[index]))
    return floats


def _changed_by_stacking(name: str, before: int, after: int) -> DataLossError:
    return DataLossError(
        f'Column "{name}" holds {before}, which would become {after} in a matrix of 32-bit '
        f"floats. {_STACKING_REMEDY}"
    )
