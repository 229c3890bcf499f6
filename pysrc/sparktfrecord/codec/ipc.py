"""A buffer that holds many columns, as one Arrow batch with no copy.

pyarrow takes microseconds to wrap each column, with the GIL held. So we put the header of an
IPC message before the values, and Arrow makes all the columns in one call.
"""

import struct

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.kernels.wire import ALIGNMENT

# The header is a FlatBuffer of Arrow's Message.fbs. All but its two lists has a fixed place.
_FIXED = struct.Struct(
    "<"
    "ii"  # the mark of a message, and the size of the FlatBuffer
    "I"  # the way to the Message
    "6H"  # the Message's vtable
    "iIqhBx"  # the Message: its vtable, its header, the body's size, the version, the header's type
    "5H2x"  # the RecordBatch's vtable
    "iIqI"  # the RecordBatch: its vtable, its nodes, the rows, its buffers
    "I"  # the number of nodes
)
_COUNT = struct.Struct("<4xI")
_PAIR_BYTES = 16
_MAX_BUFFERS = 3
_VERSION_5, _RECORD_BATCH = 4, 3


def header_bytes(columns: int) -> int:
    """Return the room to leave before the values."""
    size = _FIXED.size + _COUNT.size + _PAIR_BYTES * (1 + _MAX_BUFFERS) * columns
    return -(-size // ALIGNMENT) * ALIGNMENT


def batch_in(
    message: pa.Buffer, schema: pa.Schema, rows: int, nulls: np.ndarray, buffers: np.ndarray
) -> pa.RecordBatch:
    """`buffers` has the start after the header, and the size, of each buffer of each column."""
    size = header_bytes(len(nulls))
    nodes = np.column_stack([np.full(len(nulls), rows), nulls]).astype("<i8").tobytes()
    header = _FIXED.pack(
        *(-1, size - 8, 16),
        *(12, 20, 16, 18, 4, 8),
        *(12, 28, message.size - size, _VERSION_5, _RECORD_BATCH),
        *(10, 20, 8, 4, 16),
        *(12, 16, rows, len(nodes) + 12),
        len(nulls),
    )
    header += nodes + _COUNT.pack(len(buffers)) + buffers.astype("<i8").tobytes()
    np.frombuffer(message, np.uint8, size)[:] = np.frombuffer(header.ljust(size, b"\0"), np.uint8)
    return pa.ipc.read_record_batch(message, schema)
