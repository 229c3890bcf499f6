"""Single values between the type of their column and that of its tensor."""

import contextlib

import pyarrow as pa

from sparktfrecord.schema.types import logical_type


def is_text(data_type: pa.DataType) -> bool:
    return bool(data_type in (pa.string(), pa.binary()) or pa.types.is_dictionary(data_type))


def as_tensor_values(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Dates count days, and times microseconds. A number rounds to floats, but not to integers."""
    if pa.types.is_temporal(values.type):
        values = values.cast(logical_type(values.type, ""))
        values = values.view(f"int{values.type.bit_width}")
    if pa.types.is_decimal(values.type) and pa.types.is_floating(data_type):
        values = as_doubles(values, is_nearest=data_type == pa.float64())
    return values.cast(data_type, safe=data_type == pa.int64())


def as_doubles(decimals: pa.Array, is_nearest: bool) -> pa.Array:
    """Arrow's own cast, which a write uses on the way to 32 bits, can be off in the last bit."""
    return (decimals.cast(pa.string()) if is_nearest else decimals).cast(pa.float64())


def as_column_values(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Undo `as_tensor_values`. Values that their column's type cannot hold stay as they are."""
    with contextlib.suppress(pa.ArrowException):
        if pa.types.is_temporal(data_type):
            return values.cast(f"int{data_type.bit_width}").view(data_type)
        if pa.types.is_floating(values.type) and not pa.types.is_integer(data_type):
            # By way of text, the float nearest to 0.1 is 0.1 again.
            return values.cast(pa.string()).cast(data_type)
        return values.cast(pa.string() if pa.types.is_dictionary(data_type) else data_type)
    return values
