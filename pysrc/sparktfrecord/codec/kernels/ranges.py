"""The least and the greatest of single values, as integers that sort as those do."""

from typing import Any

import numpy as np

from sparktfrecord.codec.kernels.jit import inlined, kernel
from sparktfrecord.codec.kernels.machine import byte_swap, load_8, load_32, load_64
from sparktfrecord.codec.kernels.wire import KIND_FLOAT, KIND_INT64

MAX_INT64 = 2**63 - 1
MIN_INT64 = -MAX_INT64 - 1
INFINITY_BITS = 0x7F800000
# Text is compared by this many bytes, and then by its length up to one more.
TEXT_BYTES = 15
# Text in no order is dear to follow and rules nothing out, so it is given up after this many turns.
MAX_TURNS = 2048

# A number has one word, and text two.
RANGE = np.dtype(
    [
        ("least", "i8"),
        ("least_rest", "i8"),
        ("greatest", "i8"),
        ("greatest_rest", "i8"),
        ("values", "i8"),
        ("turns", "i8"),
    ]
)


@inlined
def _number(kind: int, values: int, row: int) -> int:
    if kind == KIND_INT64:
        return load_64(values, 8 * row)
    bits = load_32(values, 4 * row)
    size = bits & 0x7FFFFFFF
    # As in Spark, NaN is the greatest whatever its sign.
    return -size if (bits != size) & (size <= INFINITY_BITS) else size


@inlined
def _note_numbers(kind: int, source: Any, first: int, last: int, found: Any) -> None:
    least, greatest, count = found.least, found.greatest, 0
    present, values = source.present, source.values
    for row in range(first, last):
        is_there, number = load_8(present, row), _number(kind, values, row)
        least = min(least, number if is_there else MAX_INT64)
        greatest = max(greatest, number if is_there else MIN_INT64)
        count += is_there
    found.least, found.greatest = least, greatest
    found.values += count


@inlined
def _word(values: int, values_size: int, start: int, size: int) -> int:
    """Return up to eight bytes, the first as the highest."""
    if size > 0 and start + 8 <= values_size:
        return byte_swap(load_64(values, start)) & (-1 << (64 - 8 * min(size, 8)))
    word = 0
    for place in range(min(size, 8)):
        word |= load_8(values, start + place) << (56 - 8 * place)
    return word


@inlined
def _note_text(source: Any, first: int, last: int, found: Any) -> None:
    # In locals, which the compiler can keep in registers.
    least, least_rest = found.least, found.least_rest
    greatest, greatest_rest = found.greatest, found.greatest_rest
    present, offsets, turns, count = source.present, source.byte_offsets, found.turns, 0
    values, values_size = source.values, source.values_size
    before, was_rising = 0, True
    for row in range(first, last):
        if turns > MAX_TURNS:
            break
        if load_8(present, row):
            start = load_64(offsets, 8 * row)
            size = load_64(offsets, 8 * row + 8) - start
            word = _word(values, values_size, start, size) ^ MIN_INT64
            if word <= least or word >= greatest:
                rest = _word(values, values_size, start + 8, min(size, TEXT_BYTES) - 8)
                rest = (rest | min(size, TEXT_BYTES + 1)) ^ MIN_INT64
                if word < least or (word == least and rest < least_rest):
                    least, least_rest = word, rest
                if word > greatest or (word == greatest and rest > greatest_rest):
                    greatest, greatest_rest = word, rest
            if word != before:
                turns += was_rising != (word > before)
                before, was_rising = word, word > before
            count += 1
    found.least, found.least_rest = least, least_rest
    found.greatest, found.greatest_rest = greatest, greatest_rest
    found.turns = turns
    found.values += count


@kernel
def note_ranges(sources: np.ndarray, first: int, last: int, ranges: np.ndarray) -> None:
    """Widen each source's range to take in some rows."""
    for position in range(len(sources)):
        source, found = sources[position], ranges[position]
        if source.kind == KIND_INT64:
            _note_numbers(KIND_INT64, source, first, last, found)
        elif source.kind == KIND_FLOAT:
            _note_numbers(KIND_FLOAT, source, first, last, found)
        else:
            _note_text(source, first, last, found)
