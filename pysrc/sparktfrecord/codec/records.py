"""A run of framed records in memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import allocate
from sparktfrecord.codec.kernels.gather import gather_payloads
from sparktfrecord.codec.kernels.wire import FRAME_BYTES


@dataclass(frozen=True)
class Records:
    """Record `i` lies in `data[offsets[i]:offsets[i + 1]]`, framing included.

    `data` has SLACK_BYTES to spare behind the last record.
    """

    data: np.ndarray
    offsets: np.ndarray
    # From the encoder: the columns whose ranges are noted, and the first record's row in those.
    ranged_sources: np.ndarray | None = None
    first_row: int = 0

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def framed_bytes(self) -> memoryview:
        return self.data[self.offsets[0] : self.offsets[-1]].data

    def slice(self, first: int, last: int) -> "Records":
        offsets = self.offsets[first : last + 1]
        return Records(self.data, offsets, self.ranged_sources, self.first_row + first)

    def payloads(self) -> pa.Array:
        ends = self.offsets - self.offsets[0] - FRAME_BYTES * np.arange(len(self) + 1)
        content = allocate(int(ends[-1]), np.uint8)
        gather_payloads(self.data, self.offsets, content)
        buffers = [None, pa.py_buffer(ends.astype(np.int32)), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.binary(), len(self), buffers)


class BadRecord(Exception):
    """Record `index` of a run cannot be decoded. Whoever knows its file says where it is."""

    def __init__(self, index: int, reason: str, error_type: type[Exception]) -> None:
        super().__init__(reason)
        self.index = index
        self.error_type = error_type
