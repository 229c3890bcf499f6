"""Columns to framed records: size every row, then fill a column at a time.

Writes may run up to 16 bytes past their end. That is safe because a record is filled from
left to right, and the 16 bytes of framing between two payloads are written last.
"""

from typing import Any

import numpy as np

from sparktfrecord.codec.kernels.crc import CHECKSUMS_AT_ONCE, length_checksum, payload_checksums
from sparktfrecord.codec.kernels.jit import helper, inlined, kernel
from sparktfrecord.codec.kernels.machine import (
    copy_bytes,
    load_8,
    load_64,
    store_32,
    store_64,
)
from sparktfrecord.codec.kernels.wire import (
    CHUNK_BYTES,
    FIELD_1,
    FIELD_2,
    FOOTER_BYTES,
    FRAME_BYTES,
    HEADER_BYTES,
    KIND_BYTES,
    KIND_FLOAT,
    KIND_INT64,
    LENGTH_BYTES,
    WIRE_LENGTH_DELIMITED,
    delimited_size,
    open_field,
    put_varint,
    varint_size,
)

_MAX_INT64 = 2**63 - 1

# Where one feature's data lies. All but `kind` and the sizes are addresses, 0 for "none".
SOURCE = np.dtype(
    [
        ("kind", "i8"),
        ("key", "i8"),
        ("key_size", "i8"),
        ("present", "i8"),  # a byte for each row; never none, as masked loads from 0 are slow
        ("row_offsets", "i8"),  # int64; none for scalars
        ("step_offsets", "i8"),  # int64; feature lists only
        ("values", "i8"),  # int64, float32 or bytes
        ("values_size", "i8"),
        ("byte_offsets", "i8"),  # int64; bytes only
    ]
)

# Rows are filled in blocks that stay in the processor's cache from one column to the next.
_BLOCK_BYTES = 1 << 16

# A source's kind, values, values_size and byte_offsets, copied out so they stay in registers.
Values = tuple[int, int, int, int]


@inlined
def _values_of(source: Any) -> Values:
    return source.kind, source.values, source.values_size, source.byte_offsets


@inlined
def _span(offsets: int, index: int) -> tuple[int, int]:
    """Return where item `index` starts, and its length."""
    start = load_64(offsets, 8 * index)
    return start, load_64(offsets, 8 * index + 8) - start


@inlined
def _packed_size(values: Values, first: int, count: int) -> int:
    kind, data, _, byte_offsets = values
    if kind == KIND_FLOAT:
        return 4 * count
    size = 0
    if kind == KIND_INT64:
        for index in range(count):
            size += varint_size(load_64(data, 8 * (first + index)))
    else:
        for index in range(count):
            size += delimited_size(_span(byte_offsets, first + index)[1])
    return size


@inlined
def _list_size(kind: int, packed_size: int) -> int:
    return packed_size if kind == KIND_BYTES or packed_size == 0 else delimited_size(packed_size)


@inlined
def _feature_size(kind: int, packed_size: int) -> int:
    return delimited_size(_list_size(kind, packed_size))


@helper
def _steps_size(values: Values, step_offsets: int, first_step: int, steps: int) -> int:
    size = 0
    for step in range(first_step, first_step + steps):
        first, count = _span(step_offsets, step)
        size += delimited_size(_feature_size(values[0], _packed_size(values, first, count)))
    return size


@inlined
def _entry_size(key_size: int, value_size: int) -> int:
    return delimited_size(key_size) + delimited_size(value_size)


@inlined
def _measure_scalars_of_kind(kind: int, source: Any, sizes: np.ndarray) -> None:
    values = (kind, source.values, source.values_size, source.byte_offsets)
    key_size, present = source.key_size, source.present
    for row in range(len(sizes)):
        if load_8(present, row):
            value_size = _feature_size(kind, _packed_size(values, row, 1))
            sizes[row] += delimited_size(_entry_size(key_size, value_size))


@helper
def _measure_scalars(source: Any, sizes: np.ndarray) -> None:
    # A constant kind lets the compiler make a tight loop of each call.
    if source.kind == KIND_INT64:
        _measure_scalars_of_kind(KIND_INT64, source, sizes)
    elif source.kind == KIND_FLOAT:
        _measure_scalars_of_kind(KIND_FLOAT, source, sizes)
    else:
        _measure_scalars_of_kind(KIND_BYTES, source, sizes)


@helper
def _measure_lists(source: Any, sizes: np.ndarray) -> None:
    values = _values_of(source)
    for row in range(len(sizes)):
        if load_8(source.present, row):
            first, count = _span(source.row_offsets, row)
            if source.step_offsets:
                value_size = _steps_size(values, source.step_offsets, first, count)
            else:
                value_size = _feature_size(source.kind, _packed_size(values, first, count))
            sizes[row] += delimited_size(_entry_size(source.key_size, value_size))


@kernel
def measure(sources: np.ndarray, sizes: np.ndarray) -> None:
    """Add to each row's size that of its map entries for `sources`."""
    for source in sources:
        if source.row_offsets:
            _measure_lists(source, sizes)
        else:
            _measure_scalars(source, sizes)


@inlined
def _put_bytes(out: np.ndarray, position: int, data: int, start: int, size: int, limit: int) -> int:
    if size <= CHUNK_BYTES and start + CHUNK_BYTES <= limit:
        copy_bytes(out, position, data, start, CHUNK_BYTES)
    else:
        copy_bytes(out, position, data, start, size)
    return position + size


@inlined
def _put_feature(
    out: np.ndarray, position: int, values: Values, first: int, count: int, packed_size: int
) -> int:
    kind, data, data_size, byte_offsets = values
    tag = kind << 3 | WIRE_LENGTH_DELIMITED
    position = open_field(out, position, tag, _list_size(kind, packed_size))
    if kind == KIND_BYTES:
        for index in range(count):
            start, size = _span(byte_offsets, first + index)
            position = open_field(out, position, FIELD_1, size)
            position = _put_bytes(out, position, data, start, size, data_size)
    elif count:
        position = open_field(out, position, FIELD_1, packed_size)
        if kind == KIND_INT64:
            for index in range(count):
                position = put_varint(out, position, load_64(data, 8 * (first + index)))
        else:
            copy_bytes(out, position, data, 4 * first, packed_size)
            position += packed_size
    return position


@inlined
def _open_entry(out: np.ndarray, position: int, key: int, key_size: int, value_size: int) -> int:
    position = open_field(out, position, FIELD_1, _entry_size(key_size, value_size))
    position = open_field(out, position, FIELD_1, key_size)
    position = _put_bytes(out, position, key, 0, key_size, CHUNK_BYTES)
    return open_field(out, position, FIELD_2, value_size)


@inlined
def _put_entry(
    out: np.ndarray, position: int, key: int, key_size: int, values: Values, first: int, count: int
) -> int:
    packed_size = _packed_size(values, first, count)
    position = _open_entry(out, position, key, key_size, _feature_size(values[0], packed_size))
    return _put_feature(out, position, values, first, count, packed_size)


@inlined
def _put_scalars_of_kind(
    kind: int, out: np.ndarray, cursors: np.ndarray, source: Any, first_row: int, last_row: int
) -> None:
    values = (kind, source.values, source.values_size, source.byte_offsets)
    key, key_size, present = source.key, source.key_size, source.present
    for row in range(first_row, last_row):
        if load_8(present, row):
            position = load_64(cursors, 8 * row)
            store_64(cursors, 8 * row, _put_entry(out, position, key, key_size, values, row, 1))


@helper
def _put_scalars(
    out: np.ndarray, cursors: np.ndarray, source: Any, first_row: int, last_row: int
) -> None:
    if source.kind == KIND_INT64:
        _put_scalars_of_kind(KIND_INT64, out, cursors, source, first_row, last_row)
    elif source.kind == KIND_FLOAT:
        _put_scalars_of_kind(KIND_FLOAT, out, cursors, source, first_row, last_row)
    else:
        _put_scalars_of_kind(KIND_BYTES, out, cursors, source, first_row, last_row)


@helper
def _put_steps(out: np.ndarray, position: int, source: Any, first_step: int, steps: int) -> int:
    values = _values_of(source)
    steps_size = _steps_size(values, source.step_offsets, first_step, steps)
    position = _open_entry(out, position, source.key, source.key_size, steps_size)
    for step in range(first_step, first_step + steps):
        first, count = _span(source.step_offsets, step)
        packed_size = _packed_size(values, first, count)
        position = open_field(out, position, FIELD_1, _feature_size(source.kind, packed_size))
        position = _put_feature(out, position, values, first, count, packed_size)
    return position


@helper
def _put_lists(
    out: np.ndarray, cursors: np.ndarray, source: Any, first_row: int, last_row: int
) -> None:
    values, key, key_size = _values_of(source), source.key, source.key_size
    for row in range(first_row, last_row):
        if load_8(source.present, row):
            first, count = _span(source.row_offsets, row)
            if source.step_offsets:
                cursors[row] = _put_steps(out, cursors[row], source, first, count)
            else:
                cursors[row] = _put_entry(out, cursors[row], key, key_size, values, first, count)


@helper
def _put_frames(
    out: np.ndarray, offsets: np.ndarray, origin: int, first_row: int, last_row: int
) -> None:
    for group in range(first_row, last_row, CHECKSUMS_AT_ONCE):
        checksums = payload_checksums(out, offsets, origin, group, last_row - 1)
        for row in range(group, min(group + CHECKSUMS_AT_ONCE, last_row)):
            start, end = offsets[row] - origin, offsets[row + 1] - origin
            store_64(out, start, end - start - FRAME_BYTES)
            store_32(out, start + LENGTH_BYTES, length_checksum(end - start - FRAME_BYTES))
            store_32(out, end - FOOTER_BYTES, checksums[row - group])


@kernel
def place_records(section_sizes: np.ndarray, offsets: np.ndarray) -> None:
    """Fill `offsets` with where each record starts, and where the last one ends."""
    offsets[0] = 0
    for row in range(section_sizes.shape[1]):
        size = FRAME_BYTES
        for section in range(len(section_sizes)):
            size += delimited_size(section_sizes[section, row])
        offsets[row + 1] = offsets[row] + size


@kernel
def write_examples(
    context: np.ndarray,
    feature_lists: np.ndarray,
    section_sizes: np.ndarray,
    offsets: np.ndarray,
    first_row: int,
    last_row: int,
    cursors: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the given rows at the start of `out`: Examples, or with two sections, sequences."""
    origin = offsets[first_row]
    while first_row < last_row:
        block_end = first_row
        while block_end < last_row and offsets[block_end] - offsets[first_row] < _BLOCK_BYTES:
            cursors[block_end] = offsets[block_end] - origin + HEADER_BYTES
            block_end += 1
        for section in range(len(section_sizes)):
            tag, sources = (FIELD_2, feature_lists) if section else (FIELD_1, context)
            for row in range(first_row, block_end):
                cursors[row] = open_field(out, cursors[row], tag, section_sizes[section, row])
            for source in sources:
                if source.row_offsets:
                    _put_lists(out, cursors, source, first_row, block_end)
                else:
                    _put_scalars(out, cursors, source, first_row, block_end)
        _put_frames(out, offsets, origin, first_row, block_end)
        first_row = block_end


@kernel
def write_payloads(
    source: Any, offsets: np.ndarray, first_row: int, last_row: int, out: np.ndarray
) -> None:
    """Frame the given rows of one bytes column as they are."""
    origin = offsets[first_row]
    for row in range(first_row, last_row):
        start, size = _span(source.byte_offsets, row)
        copy_bytes(out, offsets[row] - origin + HEADER_BYTES, source.values, start, size)
    _put_frames(out, offsets, origin, first_row, last_row)


@kernel
def narrow_doubles(doubles: np.ndarray, floats: np.ndarray) -> tuple[int, int, int, int, int]:
    """Round to float32, and tally the finite values.

    Return how many moved and how many of those were whole, then the longest move, the least
    value and the greatest. Those three come as `_in_order` gives them.
    """
    moved = moved_whole = longest = 0
    least, greatest = _MAX_INT64, -_MAX_INT64
    for index in range(len(doubles)):
        value = doubles[index]
        rounded = np.float32(value)
        floats[index] = rounded
        is_finite = abs(value) < np.inf
        has_moved = is_finite & (rounded != value)
        moved += has_moved
        moved_whole += has_moved & (np.floor(value) == value)
        longest = max(longest, _in_order(abs(rounded - value)) if is_finite else 0)
        least = min(least, _in_order(value) if is_finite else _MAX_INT64)
        greatest = max(greatest, _in_order(value) if is_finite else -_MAX_INT64)
    return moved, moved_whole, longest, least, greatest


@inlined
def _in_order(value: float) -> Any:
    """Return a double's bits as an integer that sorts as it does. Integers vectorize."""
    bits = np.float64(value).view(np.int64)
    return bits ^ ((bits >> 63) & _MAX_INT64)
