"""Moving and finding runs of bytes."""

import numpy as np

from sparktfrecord.codec.kernels.jit import inlined, kernel
from sparktfrecord.codec.kernels.machine import copy_bytes, load_8, load_64, prefetch

NOT_FOUND = -1
# Asking this far ahead for a run's start hides the wait for memory that lies anywhere.
_RUNS_AHEAD, _BYTES_AHEAD, _CACHE_LINE = 6, 1024, 64


@kernel
def copy_runs(
    source: int, starts: np.ndarray, sizes: np.ndarray, target: int, places: np.ndarray, unit: int
) -> None:
    """Copy between two addresses. Starts, sizes and places count in `unit` bytes."""
    for run in range(len(sizes)):
        later = min(run + _RUNS_AHEAD, len(sizes) - 1)
        for line in range(0, min(sizes[later] * unit, _BYTES_AHEAD), _CACHE_LINE):
            prefetch(source + starts[later] * unit + line)
        copy_bytes(target, places[run] * unit, source, starts[run] * unit, sizes[run] * unit)


@kernel
def fill_slots(hashes: np.ndarray, slots: np.ndarray) -> None:
    """There must be a power of two of slots, more than there are hashes."""
    for index in range(len(hashes)):
        slot = hashes[index] & (len(slots) - 1)
        while slots[slot] != NOT_FOUND:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = index


@inlined
def _are_equal(left: np.ndarray, left_at: int, right: np.ndarray, right_at: int, size: int) -> bool:
    done = 0
    while size - done >= 8:
        if load_64(left, left_at + done) != load_64(right, right_at + done):
            return False
        done += 8
    difference = 0
    for last in range(done, size):
        difference |= load_8(left, left_at + last) ^ load_8(right, right_at + last)
    return difference == 0


@kernel
def find_values(
    content: np.ndarray,
    offsets: np.ndarray,
    hashes: np.ndarray,
    known: np.ndarray,
    known_offsets: np.ndarray,
    slots: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Note where each value lies among the known ones."""
    for index in range(len(hashes)):
        start, size = offsets[index], offsets[index + 1] - offsets[index]
        slot = hashes[index] & (len(slots) - 1)
        while slots[slot] != NOT_FOUND:
            known_start = known_offsets[slots[slot]]
            if known_offsets[slots[slot] + 1] - known_start == size and _are_equal(
                content, start, known, known_start, size
            ):
                break
            slot = (slot + 1) & (len(slots) - 1)
        positions[index] = slots[slot]
