"""Values as numbers: their places in a list, or the buckets of their hashes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import bytes_and_offsets, fixed_width_values, numpy_type, validity
from sparktfrecord.codec.kernels.hashes import hash_bytes
from sparktfrecord.codec.kernels.rows import NOT_FOUND, fill_slots, find_values


def hashed(values: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bytes that stand for values, the offsets into those, and each value's hash."""
    if pa.types.is_primitive(values.type):
        words = fixed_width_values(values, numpy_type(values.type))
        if words.dtype.kind == "f":
            with np.errstate(invalid="ignore"):  # Any bits may lie under a null.
                words = words.astype(np.float64) + 0.0  # This makes -0.0 plain 0.0.
        content, offsets = words.view(np.uint8), np.arange(len(words) + 1) * words.itemsize
    else:
        content, offsets = bytes_and_offsets(values)
    # Numba would compile a second kernel for writable input.
    content.flags.writeable = offsets.flags.writeable = False
    hash_bytes(content, offsets, hashes := np.empty(len(values), np.int64))
    return content, offsets, hashes


@dataclass(frozen=True)
class Lookup:
    """Arrow's own look-up would hash every known value again for each batch."""

    # Distinct values of type int64, float32, float64 or binary.
    known: pa.Array

    def __getstate__(self) -> dict[str, Any]:
        return {"known": self.known}

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        content, offsets, hashes = hashed(self.known)
        fill_slots(hashes, slots := np.full(4 << len(hashes).bit_length(), NOT_FOUND))
        return content, offsets, slots

    def positions(self, values: pa.Array) -> np.ndarray:
        """Return -1 for a value that is not known, and anything for a null."""
        find_values(*hashed(values), *self._table, positions := np.empty(len(values), np.int64))
        return positions


@dataclass(frozen=True)
class Vocabulary:
    """Ids count from 1. A missing value has 0, and so has one that is not in the list."""

    lookup: Lookup | None = None
    buckets: int | None = None

    @property
    def size(self) -> int:
        return 1 + (len(self.lookup.known) if self.lookup else self.buckets or 0)

    def ids_of(self, values: pa.Array) -> np.ndarray:
        if self.lookup:
            ids = self.lookup.positions(values)
        else:
            ids = (hashed(values)[2].view(np.uint64) % np.uint64(self.buckets or 1)).view(np.int64)
        ids += 1
        if (present := validity(values)) is not None:
            ids *= present
        return ids
