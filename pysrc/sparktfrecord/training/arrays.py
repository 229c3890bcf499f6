"""A block of rows as the NumPy arrays that cross into TensorFlow."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import bytes_and_offsets, fixed_width_values
from sparktfrecord.codec.doubles import Rounding
from sparktfrecord.codec.flatten import Leaf, dictionary_values, flatten
from sparktfrecord.codec.to_wire import as_int64
from sparktfrecord.errors import DataLossError, SchemaError, TFRecordError
from sparktfrecord.schema.layout import Column
from sparktfrecord.training.bundles import Bundles
from sparktfrecord.training.plan import Tensor, missing_value

_EXACT_IN_FLOAT32 = 1 << 24


def block_arrays(bundles: Bundles, block: pa.RecordBatch) -> list[np.ndarray]:
    """Return, for each bundle, its flat values and then the splits of each ragged level.

    Bytes take three arrays (content, starts, sizes), unless they are large. A sparse vector's
    indices come last.
    """
    arrays: list[np.ndarray] = []
    plan, columns = bundles.plan, _Columns(block)
    for members in bundles.members:
        is_stacked = plan.stacks and members == [0]
        if is_stacked and bundles.has_matrix:
            arrays.append(_matrix(plan.features, columns, block.num_rows))
            continue
        tensors = plan.features if is_stacked else [bundles.outputs[at] for at in members]
        values, splits = columns.shaped(tensors)
        if values.type != pa.binary():
            numbers = _numbers(values)
            arrays.append(_as_float32(numbers, tensors[0].name) if is_stacked else numbers)
        elif bundles.has_large_values:
            arrays.append(values.to_numpy(zero_copy_only=False))
        else:
            content, offsets = bytes_and_offsets(values)
            joined = np.array(content[offsets[0] : offsets[-1]].tobytes(), object)
            arrays += [joined, offsets[:-1] - offsets[0], np.diff(offsets)]
        arrays += splits
        if tensors[0].sparse_size is not None:
            arrays.append(columns.leaves(tensors[0].column)[0].values.to_numpy().astype(np.int64))
    return arrays


class _Columns:
    def __init__(self, block: pa.RecordBatch) -> None:
        self._arrays = dict(zip(block.schema.names, block.columns, strict=True))
        self._leaves: dict[str, list[Leaf]] = {}

    def leaves(self, column: Column) -> list[Leaf]:
        if column.name not in self._leaves:
            array = self._arrays[column.name]
            self._leaves[column.name] = list(flatten(array, column, may_split=False))
        return self._leaves[column.name]

    def shaped(self, tensors: list[Tensor]) -> tuple[pa.Array, list[np.ndarray]]:
        """Several tensors must be scalars that are treated alike. They are put end to end."""
        first = tensors[0]
        if len(tensors) == 1:
            return _shaped(self.leaves(first.column)[first.position], first)
        joined = pa.concat_arrays([self._arrays[tensor.name] for tensor in tensors])
        try:
            return _shaped(Leaf(joined, None, ()), first)
        except TFRecordError:
            for tensor in tensors:
                self.shaped([tensor])  # So that the error names the right column.
            raise


def _numbers(values: pa.Array) -> np.ndarray:
    return fixed_width_values(values, values.type.to_pandas_dtype())


def _shaped(leaf: Leaf, tensor: Tensor) -> tuple[pa.Array, list[np.ndarray]]:
    values = _typed(leaf.values, tensor)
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
        is_nan = tensor.fill is None and leaf.offsets and pa.types.is_floating(values.type)
        if tensor.fill is None and not is_nan:
            raise missing_value(tensor.name)
        values = values.fill_null(math.nan if is_nan else tensor.fill)
    return values if tensor.levels is None else _indexed(values, tensor), splits


def _check_sizes(sizes: np.ndarray, present: np.ndarray | None, tensor: Tensor, unit: int) -> None:
    is_wrong = sizes % unit != 0 if tensor.ragged_rank else sizes != unit
    if (wrong := sizes[is_wrong if present is None else is_wrong & present]).size:
        raise SchemaError(
            f'A row of "{tensor.name}" has {wrong[0]} values, which do not make the shape '
            f"{tensor.shape}. Check `shapes`."
        )


def _typed(values: pa.Array, tensor: Tensor) -> pa.Array:
    if isinstance(values, pa.DictionaryArray):
        values = dictionary_values(values)
    if values.type == tensor.type:
        return values
    if tensor.type == pa.int64():
        return as_int64(values, tensor.feature)
    return values.cast(tensor.type, safe=False)


def _indexed(values: pa.Array, tensor: Tensor) -> pa.Array:
    assert tensor.levels is not None
    codes = pc.index_in(values, value_set=tensor.levels.cast(values.type))
    if codes.null_count:
        stranger = values.filter(codes.is_null())[0].as_py()
        shown = stranger.decode(errors="replace") if isinstance(stranger, bytes) else stranger
        raise SchemaError(
            f'The label "{tensor.name}" has the value {shown!r}, which is not in `levels`. '
            "Add it, or filter those rows out."
        )
    return codes.cast(pa.int64())


def _matrix(tensors: list[Tensor], columns: _Columns, rows: int) -> np.ndarray:
    parts = []
    for tensor in tensors:
        values = _numbers(columns.shaped([tensor])[0])
        parts.append(_as_float32(values, tensor.name).reshape(rows, -1))
    # Joining rows and then turning the matrix is several times quicker than joining columns.
    return np.ascontiguousarray(np.concatenate([part.T for part in parts]).T)


def _as_float32(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype == np.float64:
        rounding = Rounding()
        floats = rounding.narrow(pa.array(values), name)
        if name in rounding.changes:
            raise _changed_by_stacking(name, *rounding.changes[name])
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
