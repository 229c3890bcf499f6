"""A hash table from the keys in records to the slots that their values go to."""

import numpy as np

from sparktfrecord.codec.kernels.fields import low_bytes
from sparktfrecord.codec.kernels.jit import inlined, kernel
from sparktfrecord.codec.kernels.machine import load_64, shift_right

CONTEXT = 0
FEATURE_LISTS = 1
NOT_FOUND = -1

KEY = np.dtype(
    [
        ("section", "i8"),
        ("start", "i8"),  # in the table's text
        ("size", "i8"),
        ("slot", "i8"),
        ("lengths_slot", "i8"),  # for a feature list's step lengths, or NOT_FOUND
        ("successor", "i8"),  # the key that last came after this one
    ]
)

# The keys, their bytes, and the buckets: a power of two of them, more than half empty.
KeyTable = tuple[np.ndarray, np.ndarray, np.ndarray]

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


@inlined
def _first_bucket(buckets: np.ndarray, data: np.ndarray, start: int, size: int) -> int:
    mixed = size
    for word in range(size >> 3):
        mixed = (mixed ^ load_64(data, start + 8 * word)) * _HASH_MULTIPLIER
        mixed ^= shift_right(mixed, 32)
    tail = load_64(data, start + (size & ~7)) & low_bytes(size & 7)
    return shift_right((mixed ^ tail) * _HASH_MULTIPLIER, 44) & (len(buckets) - 1)


@inlined
def _is_key(
    table: KeyTable, index: int, section: int, data: np.ndarray, start: int, size: int
) -> bool:
    keys, text, _ = table
    key = keys[np.uint64(index)]
    if key.size != size or key.section != section:
        return False
    done = 0
    while size - done >= 8:
        if load_64(data, start + done) != load_64(text, key.start + done):
            return False
        done += 8
    difference = load_64(data, start + done) ^ load_64(text, key.start + done)
    return difference & low_bytes(size - done) == 0


@inlined
def key_after(
    table: KeyTable, previous: int, section: int, data: np.ndarray, start: int, size: int
) -> int:
    """Find a key, trying first the one that came after `previous` last time."""
    keys, _, buckets = table
    index = keys[np.uint64(previous)].successor
    if _is_key(table, index, section, data, start, size):
        return index
    bucket = _first_bucket(buckets, data, start, size)
    while load_64(buckets, 8 * bucket) != NOT_FOUND:
        found = load_64(buckets, 8 * bucket)
        if _is_key(table, found, section, data, start, size):
            keys[np.uint64(previous)].successor = found
            return found
        bucket = (bucket + 1) & (len(buckets) - 1)
    return NOT_FOUND


@kernel
def fill_buckets(keys: np.ndarray, text: np.ndarray, buckets: np.ndarray) -> None:
    for index in range(len(keys)):
        bucket = _first_bucket(buckets, text, keys[index].start, keys[index].size)
        while buckets[bucket] != NOT_FOUND:
            bucket = (bucket + 1) & (len(buckets) - 1)
        buckets[bucket] = index
