"""Finding records in a stream of bytes, and checking both of their checksums."""

import numpy as np

from sparktfrecord.codec.kernels.crc import CHECKSUMS_AT_ONCE, length_checksum, payload_checksums
from sparktfrecord.codec.kernels.jit import inlined, kernel
from sparktfrecord.codec.kernels.machine import load_32, load_64
from sparktfrecord.codec.kernels.wire import FOOTER_BYTES, FRAME_BYTES, HEADER_BYTES, LENGTH_BYTES

# Why a scan stopped.
OFFSETS_FULL = 0
NEEDS_DATA = 1
BAD_HEADER = 2
BAD_PAYLOAD = 3
TOO_LARGE = 4


@inlined
def _is_header(data: np.ndarray, position: int) -> bool:
    return length_checksum(load_64(data, position)) == load_32(data, position + LENGTH_BYTES)


@inlined
def _follow_headers(
    data: np.ndarray, start: int, end: int, max_payload: int, offsets: np.ndarray
) -> tuple[int, int, int]:
    offsets[0] = start
    for count in range(len(offsets) - 1):
        if end - start < HEADER_BYTES:
            return count, NEEDS_DATA, HEADER_BYTES
        if not _is_header(data, start):
            return count, BAD_HEADER, 0
        size = load_64(data, start)
        if size < 0 or size > max_payload:
            return count, TOO_LARGE, 0
        if end - start < size + FRAME_BYTES:
            return count, NEEDS_DATA, size + FRAME_BYTES
        start += size + FRAME_BYTES
        offsets[count + 1] = start
    return len(offsets) - 1, OFFSETS_FULL, 0


@kernel
def scan_frames(
    data: np.ndarray, start: int, end: int, max_payload: int, offsets: np.ndarray
) -> tuple[int, int, int]:
    """Fill `offsets` with the bounds of the sound records from `start` on.

    Return their count, why the scan stopped, and the size of the frame it stopped at.
    """
    done, status, frame_size = 0, OFFSETS_FULL, 0
    while status == OFFSETS_FULL and done < len(offsets) - 1:
        group = offsets[done : done + CHECKSUMS_AT_ONCE + 1]
        count, status, frame_size = _follow_headers(data, start, end, max_payload, group)
        if count:
            checksums = payload_checksums(data, group, 0, 0, count - 1)
            for index in range(count):
                if checksums[index] != load_32(data, group[index + 1] - FOOTER_BYTES):
                    return done + index, BAD_PAYLOAD, group[index + 1] - group[index]
        done, start = done + count, group[count]
    return done, status, frame_size


@kernel
def find_header(data: np.ndarray, start: int, end: int) -> int:
    """Return the position of the next sound header, or -1."""
    for position in range(start, end - HEADER_BYTES + 1):
        if _is_header(data, position):
            return position
    return -1
