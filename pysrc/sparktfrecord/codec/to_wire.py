"""A leaf's scalars as the int64s, float32s or bytes that stand for them."""

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import bytes_and_offsets, fixed_width_values
from sparktfrecord.codec.doubles import Rounding, narrow
from sparktfrecord.codec.flatten import null_in_array
from sparktfrecord.errors import DataLossError
from sparktfrecord.schema.layout import Feature, Kind

# Stands for a null inside an array of exact decimals, as NaN does among floats.
DECIMAL_NAN = "NaN"


def wire_values(
    values: pa.Array, feature: Feature, rounding: Rounding | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values and, for bytes, their offsets."""
    data_type = feature.type
    if pa.types.is_float32(data_type):
        floats = values if values.type == data_type else values.cast(data_type)
        filled = floats.fill_null(np.nan) if feature.depth and floats.null_count else floats
        return fixed_width_values(filled, np.float32), None
    if pa.types.is_decimal(data_type) and values.type != data_type:
        values = values.cast(data_type)
    if feature.kind == Kind.FLOAT:
        return narrow(values, feature.name, rounding), None
    if pa.types.is_float64(data_type):
        doubles = fixed_width_values(values.fill_null(np.nan), np.float64)
        return doubles.view(np.uint8), np.arange(len(doubles) + 1) * doubles.itemsize
    if pa.types.is_decimal(data_type):
        return bytes_and_offsets(values.cast(pa.string()).fill_null(DECIMAL_NAN))
    if feature.depth and values.null_count:
        raise null_in_array(feature.name)
    if feature.kind == Kind.BYTES:
        return bytes_and_offsets(values)
    return fixed_width_values(as_int64(values, feature), np.int64), None


def as_int64(values: pa.Array, feature: Feature) -> pa.Array:
    if pa.types.is_int64(values.type):
        return values
    if feature.as_bits and values.type == pa.uint64():
        return values.view(pa.int64())
    try:
        if pa.types.is_date(feature.type):
            return values.cast(feature.type).view(pa.int32()).cast(pa.int64())
        return values.cast(feature.type).cast(pa.int64())
    except pa.ArrowInvalid as error:
        remedy = (
            'Cast it to a string, or keep its bits with unsigned = "bits" in write_tfrecord().'
            if pa.types.is_integer(feature.type)
            else "Round dates to days and times to microseconds, or cast the column to integers."
        )
        raise DataLossError(
            f'Column "{feature.name}" holds a value that would change as an int64 feature: '
            f"{error}. {remedy}"
        ) from None
