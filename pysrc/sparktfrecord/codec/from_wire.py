"""Int64s, float32s and bytes as the logical scalars that they stand for."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import bytes_and_offsets
from sparktfrecord.codec.to_wire import DECIMAL_NAN
from sparktfrecord.schema.layout import Feature, Kind
from sparktfrecord.schema.types import type_name

_AS_STORED = (pa.float32(), pa.int64(), pa.string(), pa.binary())


class Mismatch(Exception):
    """Some record of a batch does not fit the schema."""


def is_text(values: pa.Array) -> bool:
    """Whether every value of a freshly gathered binary array is valid UTF-8."""
    content = np.frombuffer(values.buffers()[2], np.uint8)
    if content.max(initial=0) < 0x80:
        return True
    try:
        values.view(pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def plain_type(feature: Feature) -> pa.DataType | None:
    """Return the type to see a feature's bits as, if at most a cast then gives its own type."""
    data_type = feature.type
    if data_type in _AS_STORED or feature.as_bits or pa.types.is_timestamp(data_type):
        return data_type
    if pa.types.is_integer(data_type):
        return pa.int64()
    return pa.float32() if pa.types.is_float64(data_type) and feature.kind == Kind.FLOAT else None


def logical_values(values: pa.Array, feature: Feature, levels: pa.Array | None) -> pa.Array:
    if values.type == feature.type:
        return values
    try:
        return _convert(values, feature, levels)
    except (pa.ArrowInvalid, Mismatch) as error:
        widest = {pa.binary(): "binary", pa.float32(): "float", pa.int64(): "long"}[values.type]
        raise Mismatch(
            f'feature "{feature.name}" does not fit the type {type_name(feature.type)}: {error}. '
            f"In `schema`, make it {widest}."
        ) from None


def _convert(values: pa.Array, feature: Feature, levels: pa.Array | None) -> pa.Array:
    data_type = feature.type
    if data_type == pa.string() or pa.types.is_dictionary(data_type):
        if not is_text(values):
            raise Mismatch("its bytes are not UTF-8")
        text = values.view(pa.string())
        return text if data_type == pa.string() else as_factor(text, levels, data_type.ordered)
    if feature.as_bits:
        return values.view(data_type)
    if pa.types.is_decimal(data_type):
        return _decimals(values, data_type)
    if pa.types.is_float64(data_type) and values.type == pa.binary():
        return _exact_doubles(values)
    if pa.types.is_boolean(data_type):
        if pc.any(pc.not_equal(pc.shift_right(values, 1), 0)).as_py():
            raise Mismatch("it holds a number other than 0 and 1")
    elif pa.types.is_date(data_type):
        return values.cast(pa.int32()).view(data_type)
    elif pa.types.is_null(data_type):
        if values.null_count < len(values):
            raise Mismatch("it holds values")
        return pa.nulls(len(values))
    return values.cast(data_type)


def as_factor(text: pa.Array, levels: pa.Array | None, ordered: bool) -> pa.Array:
    levels = pa.array([], pa.string()) if levels is None else levels
    codes = pc.index_in(text, value_set=levels)
    if codes.null_count > text.null_count:
        levels = pa.concat_arrays([levels, text.filter(codes.is_null()).drop_null().unique()])
        codes = pc.index_in(text, value_set=levels)
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered, safe=False)


def _exact_doubles(values: pa.Array) -> pa.Array:
    content, offsets = bytes_and_offsets(values)
    present = values.is_valid().to_numpy(zero_copy_only=False)
    if not np.array_equal(np.diff(offsets), 8 * present):
        raise Mismatch("a value is not 8 bytes long")
    doubles = np.zeros(len(values))
    doubles[present] = content.view(np.float64)
    return pa.array(doubles, mask=~present if values.null_count else None)


def _decimals(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    if values.type == pa.binary():
        text = values.cast(pa.string())
        return pc.if_else(pc.equal(text, DECIMAL_NAN), None, text).cast(data_type)
    floats = pc.if_else(pc.is_nan(values), None, values)
    # The shortest digits that give this float: 12.34, not 12.340000153.
    digits = floats.cast(pa.string()).cast(pa.float64())
    largest = Decimal(f"{'9' * data_type.precision}e{-data_type.scale}")
    # Rounding to float32 can carry 99999999.99 just past what its type holds.
    at_limit = pc.equal(pc.abs(floats), np.float32(largest))
    limits = [pa.scalar(limit, data_type) for limit in (largest, largest.copy_negate())]
    inside = pc.if_else(at_limit, 0.0, digits).cast(data_type)
    return pc.if_else(at_limit, pc.if_else(pc.greater(floats, 0), *limits), inside)
