"""Reading what `tf.io.serialize_tensor` writes, with no TensorFlow."""

import math
from collections.abc import Iterator
from typing import Any

_DTYPE_FIELD, _SHAPE_FIELD, _CONTENT_FIELD = 1, 2, 4
_WIRE_VARINT, _WIRE_LENGTH_DELIMITED = 0, 2
# By TensorFlow's number for it: each dtype's name, and its size.
_DTYPES = {
    1: ("float32", 4),
    2: ("float64", 8),
    3: ("int32", 4),
    4: ("uint8", 1),
    5: ("int16", 2),
    6: ("int8", 1),
    9: ("int64", 8),
    10: ("bool", 1),
    14: ("bfloat16", 2),
    17: ("uint16", 2),
    19: ("float16", 2),
    22: ("uint32", 4),
    23: ("uint64", 8),
}


def tensor_parts(message: memoryview) -> tuple[str, tuple[int, ...], memoryview]:
    """Return a tensor's dtype, its shape, and its numbers' bytes, with which the message ends."""
    try:
        fields = dict(_fields(message))
        dtype, item_bytes = _DTYPES[fields[_DTYPE_FIELD]]
        sizes = (dict(_fields(size)).get(1, 0) for _, size in _fields(fields[_SHAPE_FIELD]))
        shape, content = tuple(sizes), fields.get(_CONTENT_FIELD, message[:0])
        is_last = not content or list(fields)[-1] == _CONTENT_FIELD
        if is_last and len(content) == math.prod(shape) * item_bytes:
            return dtype, shape, content
    except (LookupError, TypeError):
        pass
    raise ValueError(
        "it is not a tensor of real numbers from tf.io.serialize_tensor. Check `decode`"
    )


def _fields(message: memoryview) -> Iterator[tuple[int, Any]]:
    while len(message):
        tag, message = _varint(message)
        number, message = _varint(message)
        if tag & 7 == _WIRE_VARINT:
            yield tag >> 3, number
        elif tag & 7 == _WIRE_LENGTH_DELIMITED and number <= len(message):
            yield tag >> 3, message[:number]
            message = message[number:]
        else:
            raise IndexError


def _varint(message: memoryview) -> tuple[int, memoryview]:
    number = 0
    for at, byte in enumerate(message[:10]):
        number |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            return number, message[at + 1 :]
    raise IndexError
