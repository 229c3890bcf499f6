"""The constants of TFRecord framing and of protobuf, and writing varints."""

import numpy as np

from sparktfrecord.codec.kernels.jit import inlined
from sparktfrecord.codec.kernels.machine import leading_zeros, shift_right, store_8, store_64

# A frame: the payload's length (8 bytes) and its checksum (4), the payload, its checksum (4).
LENGTH_BYTES = 8
HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES

# Kernels move whole words, so buffers carry this many spare bytes past their content.
SLACK_BYTES = 32
# Anything up to this size is copied as one move of this size.
CHUNK_BYTES = 16
# Arrow's, and what lets TensorFlow use a buffer with no copy.
ALIGNMENT = 64

WIRE_VARINT = 0
WIRE_FIXED_64 = 1
WIRE_LENGTH_DELIMITED = 2
WIRE_START_GROUP = 3
WIRE_END_GROUP = 4
WIRE_FIXED_32 = 5

# Every message in example.proto uses only these length-delimited fields and the three kinds.
FIELD_1 = 1 << 3 | WIRE_LENGTH_DELIMITED
FIELD_2 = 2 << 3 | WIRE_LENGTH_DELIMITED

KIND_NONE = 0
KIND_BYTES = 1
KIND_FLOAT = 2
KIND_INT64 = 3

CONTINUATION_BITS = 0x8080808080808080 - (1 << 64)


@inlined
def varint_size(value: int) -> int:
    bits = 64 - leading_zeros(value | 1)
    return (bits * 9 + 64) >> 6


@inlined
def delimited_size(content_size: int) -> int:
    """The size of a length-delimited field with a one-byte tag."""
    if content_size < 0x80:
        return 2 + content_size
    return 1 + varint_size(content_size) + content_size


@inlined
def put_varint(out: np.ndarray, position: int, value: int) -> int:
    """Write a varint with no branch on its size, touching up to 7 bytes past its end."""
    size = varint_size(value)
    spread = (value & 0x0FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4
    spread = (spread & 0x00003FFF00003FFF) | (spread & 0x0FFFC0000FFFC000) << 2
    spread = (spread & 0x007F007F007F007F) | (spread & 0x3F803F803F803F80) << 1
    if size <= 8:
        store_64(out, position, spread | (CONTINUATION_BITS & ((1 << 8 * (size - 1)) - 1)))
    else:
        store_64(out, position, spread | CONTINUATION_BITS)
        store_8(out, position + 8, shift_right(value, 56))
        store_8(out, position + 9, 1)
    return position + size


@inlined
def open_field(out: np.ndarray, position: int, tag: int, content_size: int) -> int:
    store_8(out, position, tag)
    if content_size < 0x80:
        store_8(out, position + 1, content_size)
        return position + 2
    return put_varint(out, position + 1, content_size)
