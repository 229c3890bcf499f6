"""Each slot's cells to contiguous values."""

import numpy as np

from sparktfrecord.codec.kernels.cells import IN_SCRATCH, KIND_BITS
from sparktfrecord.codec.kernels.fields import read_varint
from sparktfrecord.codec.kernels.jit import helper, inlined, kernel
from sparktfrecord.codec.kernels.machine import (
    copy_bytes,
    load_8,
    signed,
    store_8,
    store_32,
    store_64,
)
from sparktfrecord.codec.kernels.wire import (
    ALIGNMENT,
    CHUNK_BYTES,
    FOOTER_BYTES,
    HEADER_BYTES,
    KIND_BYTES,
    KIND_FLOAT,
    KIND_NONE,
    SLACK_BYTES,
)

# The columns of a tally. KINDS has bit k set if a cell has kind k.
KINDS, PRESENT, MIN_COUNT, MAX_COUNT, TOTAL_COUNT, TOTAL_SIZE = range(6)
TALLY_COLUMNS = 6
# The columns of a slot's request, and of its place in the output.
KIND, IS_SCALAR, IS_TEXT = range(REQUEST_COLUMNS := 3)
COUNT, NULLS, IS_ASCII = range(3)
# A place ends with the start and the size of each of Arrow's buffers.
VALIDITY_START, VALIDITY_SIZE, OFFSETS_START, OFFSETS_SIZE, VALUES_START, VALUES_SIZE = range(3, 9)
PLACE_COLUMNS = 9

_NO_COUNT = 1 << 32


@kernel
def tally(cells: np.ndarray, tallies: np.ndarray) -> None:
    for slot in range(len(cells)):
        kinds = present = max_count = total_count = total_size = 0
        min_count = _NO_COUNT
        for row in range(cells.shape[1]):
            cell = cells[slot, row]
            form, count = signed(cell.form), signed(cell.count)
            kinds |= 1 << (form & KIND_BITS)
            present += form != 0
            min_count = min(min_count, count if form else _NO_COUNT)
            max_count = max(max_count, count)
            total_count += count
            total_size += signed(cell.size)
        tallies[slot, KINDS] = kinds & ~1
        tallies[slot, PRESENT] = present
        tallies[slot, MIN_COUNT] = min_count
        tallies[slot, MAX_COUNT] = max_count
        tallies[slot, TOTAL_COUNT] = total_count
        tallies[slot, TOTAL_SIZE] = total_size


@inlined
def _copy(out: np.ndarray, at: int, source: np.ndarray, start: int, size: int) -> None:
    if size <= CHUNK_BYTES:
        copy_bytes(out, at, source, start, CHUNK_BYTES)
    else:
        copy_bytes(out, at, source, start, size)


# In each of these, `min_count` is 1 for a scalar, whose null takes a place too, else 0.


@helper
def _gather_int64s(
    cells: np.ndarray, data: np.ndarray, scratch: np.ndarray, min_count: int, out: np.ndarray
) -> None:
    done = 0
    for cell in cells:
        source = scratch if cell.form & IN_SCRATCH else data
        position, count = signed(cell.start), signed(cell.count)
        store_64(out, 8 * done, 0)
        for index in range(count):
            value, position = read_varint(source, position)
            store_64(out, 8 * (done + index), value)
        done += max(count, min_count)


@helper
def _gather_floats(
    cells: np.ndarray, data: np.ndarray, scratch: np.ndarray, min_count: int, out: np.ndarray
) -> None:
    done = 0
    for cell in cells:
        count = signed(cell.count)
        if count:
            source = scratch if cell.form & IN_SCRATCH else data
            _copy(out, 4 * done, source, signed(cell.start), 4 * count)
        else:
            store_32(out, 4 * done, 0)
        done += max(count, min_count)


@helper
def _gather_bytes(
    cells: np.ndarray,
    data: np.ndarray,
    scratch: np.ndarray,
    min_count: int,
    offsets: np.ndarray,
    out: np.ndarray,
) -> int:
    done = filled = 0
    store_32(offsets, 0, 0)
    for cell in cells:
        source = scratch if cell.form & IN_SCRATCH else data
        position, count = signed(cell.start), signed(cell.count)
        for index in range(count):
            size = load_8(source, position + 1)
            if size < 0x80:
                position += 2
            else:
                size, position = read_varint(source, position + 1)
            _copy(out, filled, source, position, size)
            position += size
            filled += size
            store_32(offsets, 4 * (done + index + 1), filled)
        done += max(count, min_count)
        store_32(offsets, 4 * done, filled)
    return filled


@helper
def _gather_validity(cells: np.ndarray, out: np.ndarray) -> None:
    bits = 0
    for row in range(len(cells)):
        bits = (bits if row & 7 else 0) | signed(cells[row].count) << (row & 7)
        store_8(out, row >> 3, bits)


@helper
def _is_ascii(content: np.ndarray) -> bool:
    bits = np.uint8(0)
    for at in range(len(content)):
        bits = np.uint8(bits | content[at])
    return bool(bits < 0x80)


@inlined
def _rounded_up(size: int) -> int:
    return (size + SLACK_BYTES + ALIGNMENT - 1) & -ALIGNMENT


@kernel
def place_values(tallies: np.ndarray, rows: int, requests: np.ndarray, places: np.ndarray) -> int:
    """Give each requested slot its place in one buffer, and return that buffer's size.

    A slot whose cells are not as requested gets no place, and has a COUNT of -1.
    """
    size = 0
    for slot in range(len(tallies)):
        kind, is_scalar = requests[slot, KIND], requests[slot, IS_SCALAR]
        places[slot, COUNT] = -1
        is_misfit = tallies[slot, KINDS] & ~(1 << kind) or (
            is_scalar and tallies[slot, MAX_COUNT] > 1
        )
        if kind == KIND_NONE or is_misfit:
            continue
        count = places[slot, COUNT] = rows if is_scalar else tallies[slot, TOTAL_COUNT]
        places[slot, NULLS] = count - tallies[slot, TOTAL_COUNT]
        if places[slot, NULLS]:
            places[slot, VALIDITY_START], places[slot, VALIDITY_SIZE] = size, (count + 7) >> 3
            size += _rounded_up(places[slot, VALIDITY_SIZE])
        if kind == KIND_BYTES:
            places[slot, OFFSETS_START], places[slot, OFFSETS_SIZE] = size, 4 * (count + 1)
            size += _rounded_up(places[slot, OFFSETS_SIZE])
            places[slot, VALUES_SIZE] = tallies[slot, TOTAL_SIZE]
        else:
            places[slot, VALUES_SIZE] = count * (4 if kind == KIND_FLOAT else 8)
        places[slot, VALUES_START] = size
        size += _rounded_up(places[slot, VALUES_SIZE])
    return size


@kernel
def gather_values(
    cells: np.ndarray,
    data: np.ndarray,
    scratch: np.ndarray,
    requests: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """All slots in one call: threads that gave up the GIL for each would queue for it."""
    for slot in range(len(cells)):
        if places[slot, COUNT] < 0:
            continue
        own, min_count = cells[slot], requests[slot, IS_SCALAR]
        values = out[places[slot, VALUES_START] :]
        if places[slot, NULLS]:
            _gather_validity(own, out[places[slot, VALIDITY_START] :])
        if requests[slot, KIND] == KIND_BYTES:
            offsets = out[places[slot, OFFSETS_START] :]
            size = _gather_bytes(own, data, scratch, min_count, offsets, values)
            places[slot, VALUES_SIZE] = size
            places[slot, IS_ASCII] = requests[slot, IS_TEXT] != 0 and _is_ascii(values[:size])
        elif requests[slot, KIND] == KIND_FLOAT:
            _gather_floats(own, data, scratch, min_count, values)
        else:
            _gather_int64s(own, data, scratch, min_count, values)


@kernel
def gather_payloads(data: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    filled = 0
    for row in range(len(offsets) - 1):
        start = offsets[row] + HEADER_BYTES
        size = offsets[row + 1] - FOOTER_BYTES - start
        _copy(out, filled, data, start, size)
        filled += size
