"""R's vectors as Arrow arrays, and the columns that are built from them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import fixed_width_values, offsets_from_lengths
from sparktfrecord.codec.tensor_arrays import as_tensors
from sparktfrecord.errors import DataLossError, SchemaError

# R's NA is the NaN with this in its lower half.
_NA_PAYLOAD = 1954
_MICROSECONDS = 1_000_000


def imported(array_address: str, schema_address: str) -> pa.Array:
    return pa.Array._import_from_c(int(array_address), int(schema_address))


def _checked(array: pa.Array, column: str) -> pa.Array:
    if array.type == pa.float64() and array.null_count:
        # nanoarrow makes nulls of NaN too.
        values = fixed_width_values(array, np.float64)
        is_na = np.isnan(values) & (values.view(np.uint32)[::2] == _NA_PAYLOAD)
        return pa.array(values, mask=is_na)
    if array.type in (pa.string(), pa.large_string()):
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:
            raise SchemaError(
                f'Column "{column}" holds text that is not valid in its encoding. '
                "Convert it with iconv(), or make it a list of raw vectors."
            ) from None
    return array


def imported_stream(address: str) -> pa.RecordBatchReader:
    return pa.RecordBatchReader._import_from_c(int(address))


def factor(codes: pa.Array, levels: pa.Array, ordered: bool) -> pa.Array:
    indices = pc.subtract(codes, pa.scalar(1, pa.int32()))
    return pa.DictionaryArray.from_arrays(indices, levels, ordered=ordered)


def dates(days: pa.Array, column: str) -> pa.Array:
    return _whole(pc.floor(_without_nan(days)), pa.int32(), column).view(pa.date32())


def timestamps(seconds: pa.Array, zone: str, column: str) -> pa.Array:
    seconds = _without_nan(seconds)
    # Apart, because their sum in microseconds can pass what a double holds exactly.
    whole = pc.floor(seconds)
    fraction = pc.round(pc.multiply(pc.subtract(seconds, whole), _MICROSECONDS))
    start = _whole(whole, pa.int64(), column).view(pa.timestamp("s"))
    start = _whole(start, pa.timestamp("us"), column).view(pa.int64())
    return pc.add(start, fraction.cast(pa.int64())).view(pa.timestamp("us", zone or "UTC"))


def lists(lengths: pa.Array, items: pa.Array | None = None) -> pa.Array:
    items = pa.nulls(0) if items is None else items
    offsets = offsets_from_lengths(lengths.fill_null(0).to_numpy())
    return pa.LargeListArray.from_arrays(offsets, items, mask=lengths.is_null())


def tensors(items: pa.Array, sizes: list[int]) -> pa.Array:
    """Keep the nesting of an array's rows, so that a SequenceExample has their steps."""
    rows, *outer, last = sizes
    array = as_tensors(items, [last], rows * math.prod(outer))
    for size in reversed(outer):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def struct(*members: pa.Array, names: list[str]) -> pa.Array:
    return pa.StructArray.from_arrays(members, names)


_BUILDERS: dict[str, Callable[..., pa.Array]] = {
    one.__name__: one for one in (factor, dates, timestamps, lists, tensors, struct)
}


def table(names: list[str], recipes: list[Any], parts: list[dict[str, Any]]) -> pa.Table:
    """Each part holds vectors end to end. A recipe is a vector's place, or builds on recipes."""
    vectors = {}
    for part in parts:
        start = 0
        for place, size in zip(part["places"], part["sizes"], strict=True):
            vectors[place] = part["array"].slice(start, size)
            start += size
    columns = [_built(recipe, name, vectors) for recipe, name in zip(recipes, names, strict=True)]
    return pa.Table.from_arrays(columns, names)


def _built(recipe: Any, column: str, vectors: dict[int, pa.Array]) -> pa.Array:
    if isinstance(recipe, int):
        return _checked(vectors[recipe], column)
    arrays = (_built(one, column, vectors) for one in recipe["parts"])
    return _BUILDERS[recipe["build"]](*arrays, **recipe["settings"] or {})


def _without_nan(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(values), None, values)


def _whole(values: pa.Array, data_type: pa.DataType, column: str) -> pa.Array:
    try:
        return values.cast(data_type)
    except pa.ArrowInvalid:
        raise DataLossError(
            f'Column "{column}" holds a date or time that is infinite or out of range. '
            "Replace it with NA."
        ) from None
