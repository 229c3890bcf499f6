"""Where each record of a shard lies. docs/files.md gives the format of the hidden index file."""

import contextlib
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord.manifest import Contents

# A smaller shard is scanned about as quickly as an index is opened.
MIN_INDEXED_BYTES = 1 << 20

_MAGIC = b"tfrindx1"
# The magic; the shard's size and fingerprint; the counts of records and of restart points.
_HEADER = struct.Struct("<8s4Q")
_CHECKSUM = struct.Struct("<I")


@dataclass(frozen=True)
class Index:
    # The size of each record with its framing, before any compression.
    sizes: np.ndarray
    # Where in a compressed file each block after the first starts, if blocks inflate alone.
    restarts: Sequence[int] = ()


def index_name(shard_name: str) -> str:
    return f".tfrecord-{shard_name}.index"


def dump_index(index: Index, contents: Contents) -> bytes:
    counts = (len(index.sizes), len(index.restarts))
    body = _HEADER.pack(_MAGIC, contents.size, contents.fingerprint, *counts)
    body += np.array(index.restarts, "<u8").tobytes() + index.sizes.astype("<u4").tobytes()
    return body + _CHECKSUM.pack(zlib.crc32(body))


def load_index(shard: Location, contents: Contents) -> Index | None:
    """Return None if there is none, or if it is damaged or is that of another file."""
    with contextlib.suppress(PathError, struct.error):
        content = memoryview((shard.parent / index_name(shard.name)).read_bytes())
        *identity, restarts = _HEADER.unpack_from(content)
        body, sizes_start = content[: -_CHECKSUM.size], _HEADER.size + 8 * restarts
        if (
            identity == [_MAGIC, contents.size, contents.fingerprint, contents.records]
            and len(body) == sizes_start + 4 * contents.records
            and _CHECKSUM.unpack(content[len(body) :]) == (zlib.crc32(body),)
        ):
            points = np.frombuffer(body[_HEADER.size : sizes_start], "<u8").tolist()
            return Index(np.frombuffer(body[sizes_start:], "<u4"), points)
    return None
