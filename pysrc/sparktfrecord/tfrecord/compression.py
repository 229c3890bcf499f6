"""Whole-file compression: what TensorFlow opens for writing, and a little more for reading."""

from functools import cache
from typing import Protocol

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from sparktfrecord.arguments import choice
from sparktfrecord.codec.kernels.frames import find_header
from sparktfrecord.codec.kernels.wire import HEADER_BYTES
from sparktfrecord.errors import SetupError

NONE, GZIP, ZLIB = "none", "gzip", "zlib"
# The endings by which Hadoop and Beam, which do not look at the bytes, pick a codec.
SUFFIXES = {NONE: ".tfrecord", GZIP: ".tfrecord.gz", ZLIB: ".tfrecord.deflate"}

_HADOOP_PACKAGE = "org.apache.hadoop.io.compress"
_ALIASES = {
    "": NONE,
    "uncompressed": NONE,
    "gz": GZIP,
    "deflate": ZLIB,
    f"{_HADOOP_PACKAGE}.gzipcodec": GZIP,
    f"{_HADOOP_PACKAGE}.defaultcodec": ZLIB,
    f"{_HADOOP_PACKAGE}.deflatecodec": ZLIB,
}
_WINDOW_BITS = {GZIP: 31, ZLIB: 15}
_MAGIC = {b"\x1f\x8b\x08": GZIP, b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_LEVEL = 1
# ISA-L's output depends on how its input is cut, so it always gets blocks of this size. Each
# block inflates by itself, and an index says where it starts.
BLOCK_BYTES = 1 << 18


class BrokenStream(Exception):
    """Compressed data is damaged or cut short."""


class Sink(Protocol):
    def write(self, content: bytes | memoryview) -> object: ...

    def close(self) -> None: ...


class Readable(Protocol):
    def readinto(self, target: memoryview) -> int: ...


def check_compression(name: str | None, argument: str = "compression") -> str:
    return choice(argument, name or NONE, list(SUFFIXES), _ALIASES)


def detect(file: pa.NativeFile) -> str:
    """Name a file's compression from its first bytes."""
    head = file.read_at(HEADER_BYTES, 0) if file.size() else b""
    # The checksum comes first, since a record's length can look like any magic number.
    header = np.frombuffer(bytearray(head), np.uint8)
    if not head or find_header(header, 0, len(header)) == 0:
        return NONE
    for magic, name in _MAGIC.items():
        if head.startswith(magic):
            return name
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0
    return ZLIB if is_zlib else NONE


@cache
def check_zstd() -> None:
    """Some TensorFlow builds lend their own zstd to a pyarrow loaded later, which crashes it."""
    try:
        packed = pa.BufferReader(pa.compress(b"probe", "zstd"))
        is_sound = pa.CompressedInputStream(packed, "zstd").read() == b"probe"
    except OSError:
        is_sound = False
    if not is_sound:
        raise SetupError(
            "pyarrow cannot read zstd in this process, because TensorFlow was loaded before it. "
            "Restart, and load sparktfrecord before TensorFlow or Keras."
        )


def decompressing(file: pa.NativeFile, compression: str) -> Readable:
    if compression in _WINDOW_BITS:
        return _Inflater(file, _WINDOW_BITS[compression])
    return file if compression == NONE else _ArrowInflater(file, compression)


def resumed(file: pa.NativeFile, unpacked_start: int = 0) -> Readable:
    """Inflate from an offset in the block at whose start the file stands."""
    return _Inflater(file, -isal_zlib.MAX_WBITS, unpacked_start % BLOCK_BYTES)


class Deflater:
    def __init__(self, file: Sink, compression: str) -> None:
        self._file = file
        self._compressor = isal_zlib.compressobj(_LEVEL, wbits=_WINDOW_BITS[compression])
        # Where each block after the first starts in the file.
        self.restarts: list[int] = []
        self._pending = bytearray()

    def write(self, content: bytes | memoryview) -> None:
        while len(content) >= (room := BLOCK_BYTES - len(self._pending)):
            block = self._pending + content[:room] if self._pending else content[:room]
            packed = self._compressor.compress(block) + self._compressor.flush(
                isal_zlib.Z_FULL_FLUSH
            )
            self._file.write(packed)
            self.restarts.append(sum(self.restarts[-1:]) + len(packed))
            self._pending, content = bytearray(), content[room:]
        self._pending += content

    def close(self) -> None:
        self._file.write(self._compressor.compress(self._pending) + self._compressor.flush())
        self._file.close()


class _Inflater:
    """Reads one or more streams that follow each other, never more at once than is asked."""

    def __init__(self, file: pa.NativeFile, window_bits: int, passed_over: int = 0) -> None:
        self._file, self._passed_over = file, passed_over
        self._window_bits = window_bits
        self._stream = isal_zlib.decompressobj(window_bits)

    def readinto(self, target: memoryview) -> int:
        while True:
            waiting = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            compressed = waiting or self._file.read(BLOCK_BYTES)
            if self._stream.eof:
                if not compressed:
                    return 0
                self._stream = isal_zlib.decompressobj(self._window_bits)
            try:
                content = self._stream.decompress(compressed, self._passed_over or len(target))
            except isal_zlib.error as error:  # type: ignore[misc]
                raise BrokenStream(f"its compressed data is damaged ({error})") from None
            if content and self._passed_over:
                self._passed_over -= len(content)
                continue
            if content:
                target[: len(content)] = content
                return len(content)
            if not compressed and not self._stream.eof:
                raise BrokenStream("its compressed data is cut short")


class _ArrowInflater:
    def __init__(self, file: pa.NativeFile, compression: str) -> None:
        if compression == "zstd":
            check_zstd()
        self._stream = pa.CompressedInputStream(file, compression)

    def readinto(self, target: memoryview) -> int:
        try:
            return int(self._stream.readinto(target))
        except OSError as error:
            raise BrokenStream(f"its compressed data is damaged ({error})") from None
