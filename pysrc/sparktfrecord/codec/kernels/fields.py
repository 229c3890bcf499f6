"""Reading protobuf fields from untrusted bytes. Every length is checked against `end`."""

import numpy as np

from sparktfrecord.codec.kernels.jit import helper, inlined
from sparktfrecord.codec.kernels.machine import (
    count_ones,
    leading_zeros,
    load_8,
    load_16,
    load_64,
    trailing_zeros,
)
from sparktfrecord.codec.kernels.wire import (
    CONTINUATION_BITS,
    WIRE_END_GROUP,
    WIRE_FIXED_32,
    WIRE_FIXED_64,
    WIRE_LENGTH_DELIMITED,
    WIRE_START_GROUP,
    WIRE_VARINT,
)

MALFORMED = -1

_MAX_VARINT_BYTES = 10
_MAX_TAG_BYTES = 5
_MAX_TAG = 0xFFFFFFFF
_MAX_GROUP_DEPTH = 64
_STACK_MULTIPLIER = 0x5851F42D4C957F2D
_STACK_INVERSE = pow(_STACK_MULTIPLIER, -1, 1 << 64) - (1 << 64)


@inlined
def low_bytes(count: int) -> int:
    """A mask of the lowest 0 to 7 bytes of a word."""
    return (1 << 8 * count) - 1


@helper
def _checked_varint(data: np.ndarray, position: int, end: int, max_bytes: int) -> tuple[int, int]:
    value = 0
    for place in range(min(max_bytes, end - position)):
        byte = load_8(data, position + place)
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, position + place + 1
    return 0, MALFORMED


@helper
def _flat_field(data: np.ndarray, position: int, end: int) -> tuple[int, int, int]:
    tag, start = _checked_varint(data, position, end, _MAX_TAG_BYTES)
    if start == MALFORMED or tag >> 3 == 0 or tag > _MAX_TAG:
        return MALFORMED, end, end
    wire_type = tag & 7
    stop = MALFORMED
    if wire_type == WIRE_LENGTH_DELIMITED:
        size, start = _checked_varint(data, start, end, _MAX_TAG_BYTES)
        stop = MALFORMED if start == MALFORMED else start + size
    elif wire_type == WIRE_VARINT:
        stop = _checked_varint(data, start, end, _MAX_VARINT_BYTES)[1]
    elif wire_type == WIRE_FIXED_32:
        stop = start + 4
    elif wire_type == WIRE_FIXED_64:
        stop = start + 8
    elif wire_type <= WIRE_END_GROUP:
        stop = start
    if stop == MALFORMED or stop > end:
        return MALFORMED, end, end
    return tag, start, stop


@helper
def _any_field(data: np.ndarray, position: int, end: int) -> tuple[int, int, int]:
    first_tag, start, stop = _flat_field(data, position, end)
    # Groups must close in the order they opened. A reversible hash stands in for their stack.
    tag, depth, stack = first_tag, 0, 0
    while tag != MALFORMED and 0 <= depth <= _MAX_GROUP_DEPTH:
        if tag & 7 == WIRE_START_GROUP:
            depth, stack = depth + 1, stack * _STACK_MULTIPLIER + (tag >> 3)
        elif tag & 7 == WIRE_END_GROUP:
            depth, stack = depth - 1, (stack - (tag >> 3)) * _STACK_INVERSE
        if depth == 0:
            if stack == 0:
                return first_tag, start, stop
            break
        tag, _, stop = _flat_field(data, stop, end)
    return MALFORMED, end, end


@inlined
def next_field(data: np.ndarray, position: int, end: int) -> tuple[int, int, int]:
    """Return the tag of the field at `position` and its content's bounds.

    A malformed field has the tag MALFORMED and reaches to `end`, so loops over fields stop.
    """
    head = load_16(data, position)
    tag = head & 0xFF
    if head & 0x87 == WIRE_LENGTH_DELIMITED and tag >> 3:
        if head < 0x8000:
            stop = position + 2 + (head >> 8)
            if stop <= end:
                return tag, position + 2, stop
        else:
            high = load_8(data, position + 2)
            stop = position + 3 + (head >> 8 & 0x7F | high << 7)
            if high < 0x80 and stop <= end:
                return tag, position + 3, stop
    return _any_field(data, position, end)


@helper
def _count_many_varints(data: np.ndarray, start: int, end: int) -> int:
    count = unfinished = 0
    for word_index in range((end - start + 7) >> 3):
        position = start + 8 * word_index
        last_bytes = ~load_64(data, position) & CONTINUATION_BITS
        if end - position < 8:
            last_bytes &= low_bytes(end - position)
        if unfinished + (trailing_zeros(last_bytes) >> 3) >= _MAX_VARINT_BYTES:
            return MALFORMED
        unfinished = leading_zeros(last_bytes) >> 3 if last_bytes else unfinished + 8
        count += count_ones(last_bytes)
    return count


@inlined
def count_varints(data: np.ndarray, start: int, end: int) -> int:
    """Count the varints of a packed run, or return MALFORMED."""
    if start == end:
        return 0
    if load_8(data, end - 1) >= 0x80:
        return MALFORMED
    if end - start < 8:
        return count_ones(~load_64(data, start) & CONTINUATION_BITS & low_bytes(end - start))
    return _count_many_varints(data, start, end)


@inlined
def read_varint(data: np.ndarray, position: int) -> tuple[int, int]:
    """Return a varint that is known to be sound, and the position after it."""
    word = load_64(data, position)
    last_bytes = ~word & CONTINUATION_BITS
    value = word & (last_bytes ^ (last_bytes - 1))
    value = (value & 0x007F007F007F007F) | (value & 0x7F007F007F007F00) >> 1
    value = (value & 0x00003FFF00003FFF) | (value & 0x3FFF00003FFF0000) >> 2
    value = (value & 0x000000000FFFFFFF) | (value & 0x0FFFFFFF00000000) >> 4
    if last_bytes:
        return value, position + (trailing_zeros(last_bytes) >> 3) + 1
    ninth = load_8(data, position + 8)
    value |= (ninth & 0x7F) << 56
    if ninth < 0x80:
        return value, position + 9
    return value | load_8(data, position + 9) << 63, position + 10
