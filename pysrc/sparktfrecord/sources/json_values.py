"""The members of parsed JSON objects as Arrow columns, with no value changed on the way."""

import contextlib
import math
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import list_array, numpy_type, offsets_from_lengths
from sparktfrecord.errors import RecordError
from sparktfrecord.schema.types import VECTOR, type_name

_FAULTS = (ValueError, TypeError, OverflowError, pa.ArrowException)
# How Spark writes the numbers that JSON lacks.
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def flat_arrays(values: list[Any], field: pa.Field) -> pa.Array:
    """Take a number, a string, or arrays of them at any depth, as one flat array for each row."""
    item_type = field.type.value_type
    try:
        rows = [None if value is None else _flat(value, item_type) for value in values]
        return pa.array(rows, field.type)
    except _FAULTS:
        kind = {pa.binary(): "strings", pa.int64(): "whole numbers"}.get(item_type, "numbers")
        raise RecordError(f'"{field.name}" must be {kind}, in arrays of even length.') from None


def typed_column(values: list[Any], field: pa.Field) -> pa.Array:
    """The field's scalars must be int64, float64, binary, dates or times."""
    try:
        return _typed(values, field.type)
    except _FAULTS:
        wanted = type_name(field.type).replace("binary", "string")
        raise RecordError(f'"{field.name}" must be {wanted}, as it was in training.') from None


def key_values(values: list[Any], field: pa.Field) -> pa.Array:
    with contextlib.suppress(OverflowError, pa.ArrowException):
        # Arrow itself would take 1.5 for the integer 1.
        found = pa.array(values)
        is_widened = pa.types.is_integer(found.type) and pa.types.is_floating(field.type)
        if found.type in (field.type, pa.null()) or is_widened:
            return found.cast(field.type)
    raise RecordError(f'The key "{field.name}" is not {field.type}, as in the first record.')


def parsed_times(texts: pa.Array) -> pa.Array:
    """Read ISO dates, or times that all have a zone or all have none."""
    for data_type in (pa.date32(), pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(data_type)
    return texts.cast(pa.timestamp("us"))


def _flat(value: Any, item_type: pa.DataType) -> Any:
    if item_type == pa.binary():
        return _only(np.array(value, object).ravel().tolist(), str | bytes)
    numbers = np.ravel(value)
    if numbers.dtype.kind == "U":
        # Days and microseconds, as they are in records and tensors.
        times = parsed_times(pa.array(numbers))
        numbers = times.view(f"int{times.type.bit_width}").to_numpy()
    if numbers.dtype.kind not in "bif":
        raise TypeError
    if item_type == pa.int64() and numbers.dtype.kind == "f":
        # One float in the array has made floats of all, and may have rounded a large integer.
        return list(map(_whole, np.array(value, object).ravel().tolist()))
    return numbers.astype(numpy_type(item_type), copy=False)


def _typed(values: list[Any], data_type: pa.DataType) -> pa.Array:
    if data_type == pa.float64():
        return pa.array([one if type(one) is float else _number(one) for one in values], data_type)
    if data_type == pa.int64():
        return pa.array([one if type(one) is int else _whole(one) for one in values], data_type)
    if data_type == pa.binary():
        return pa.array(_only(values, str | bytes | None), data_type)
    if pa.types.is_temporal(data_type):
        return _times(values, data_type)
    if data_type == VECTOR:
        vectors = [{"type": 1, "values": one} if isinstance(one, list) else one for one in values]
        return pa.array(_only(vectors, dict | None), VECTOR)
    present = np.array([one is not None for one in values], bool)
    if pa.types.is_struct(data_type):
        objects = [one or {} for one in _only(values, dict | None)]
        members = [_typed([one.get(own.name) for one in objects], own.type) for own in data_type]
        return pa.StructArray.from_arrays(members, fields=list(data_type), mask=pa.array(~present))
    if pa.types.is_map(data_type):
        rows = [one or {} for one in _only(values, dict | None)]
        keys = pa.array([key for one in rows for key in one], pa.string()).cast(data_type.key_type)
        items = _typed([item for one in rows for item in one.values()], data_type.item_type)
        entries = pa.StructArray.from_arrays([keys, items], fields=list(data_type.field(0).type))
    else:
        rows = [one or [] for one in _only(values, list | None)]
        entries = _typed([item for one in rows for item in one], data_type.value_type)
    offsets = offsets_from_lengths(np.array([len(one) for one in rows], np.int64))
    return list_array(offsets, entries, present).view(data_type)


def _times(values: list[Any], data_type: pa.DataType) -> pa.Array:
    if not any(isinstance(one, str) for one in values):
        return _typed(values, pa.int64()).cast(f"int{data_type.bit_width}").view(data_type)
    times = parsed_times(pa.array(values, pa.string()))
    if pa.types.is_date(data_type) and times.type != data_type:
        raise ValueError
    return times.cast(data_type)


def _number(value: Any) -> float | None:
    if isinstance(value, str) and value not in _NOT_FINITE:
        raise TypeError
    return None if value is None else float(_NOT_FINITE.get(value, value))


def _whole(value: Any) -> int | None:
    if value is not None and (isinstance(value, str) or value != int(value)):
        raise ValueError
    return None if value is None else int(value)


def _only(values: list[Any], kinds: Any) -> list[Any]:
    if not all(isinstance(one, kinds) for one in values):
        raise TypeError
    return values
