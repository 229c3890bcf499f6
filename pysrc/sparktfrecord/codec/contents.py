"""The numbers inside bytes: raw arrays, serialized tensors and images."""

import contextlib
import math
import zlib
from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sparktfrecord.codec import images
from sparktfrecord.codec.buffers import (
    allocate_huge,
    bytes_and_offsets,
    offsets_from_lengths,
    validity,
)
from sparktfrecord.codec.flatten import Leaf, dictionary_values, null_in_array
from sparktfrecord.codec.tensor_proto import tensor_parts
from sparktfrecord.errors import ContentError
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.schema.tensors import IMAGE, RAW, TENSOR, Decoding, Shape

_LEAVE_OUT = "Leave that row out with `filter`"
_STORED = {"bfloat16": "<u2", "bool": "u1"}


class _Unfit(Exception):
    """The value at an index is not as it should be."""


def form_of(content: bytes, decoding: Decoding, name: str, column: str) -> tuple[Decoding, Shape]:
    """Return the dtype and the shape that one value has."""
    try:
        if decoding.form == IMAGE:
            return decoding, images.decoded(np.frombuffer(content, np.uint8), None, "uint8").shape
        if decoding.form == TENSOR:
            dtype, shape, _ = tensor_parts(memoryview(content))
            return replace(decoding, dtype=dtype), shape
        return decoding, (len(content) // _stored_type(decoding).itemsize or None,)
    except ValueError as error:
        raise _error(name, decoding, str(error), column, content) from None


def decoded_leaf(leaf: Leaf, decoding: Decoding, shape: Shape, name: str, column: str) -> Leaf:
    """Return each row's numbers end to end. They are certain to fill `shape`."""
    values = (
        dictionary_values(leaf.values)
        if isinstance(leaf.values, pa.DictionaryArray)
        else leaf.values
    )
    present = leaf.present if leaf.offsets else validity(values)
    if leaf.offsets and values.null_count:
        raise null_in_array(name)
    values = values.drop_null() if values.null_count else values
    if leaf.offsets:
        items = leaf.row_starts()[-1]
    else:
        items = np.arange(len(values) + 1) if present is None else offsets_from_lengths(present)
    try:
        read = {IMAGE: _images, TENSOR: _tensors, RAW: _raw}[decoding.form]
        numbers, starts = read(*bytes_and_offsets(values), decoding, shape[len(leaf.offsets) :])
        sizes, unit = np.diff(starts[items]), math.prod(size or 1 for size in shape)
        is_wrong = sizes % unit != 0 if None in shape else sizes != unit
        for row in np.flatnonzero(is_wrong if present is None else is_wrong & present)[:1]:
            raise _Unfit(
                min(items[row], len(values) - 1), _misfit(f"{sizes[row]:,} numbers", shape)
            )
    except _Unfit as unfit:
        index, reason = unfit.args
        content = values[int(index)].cast(pa.large_binary()).as_py() if index >= 0 else b""
        raise _error(name, decoding, reason, column, content) from None
    if decoding.dtype == "bfloat16":
        numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
    return Leaf(pa.array(numbers), present, (starts[items],))


def _raw(
    content: np.ndarray, offsets: np.ndarray, decoding: Decoding, shape: Shape
) -> tuple[np.ndarray, np.ndarray]:
    if decoding.is_zlib:
        parts = [
            _inflated(content[offsets[at] : offsets[at + 1]], at) for at in range(len(offsets) - 1)
        ]
        content, offsets = np.frombuffer(b"".join(parts), np.uint8), _offsets(parts)
    dtype, sizes = _stored_type(decoding), np.diff(offsets)
    for index in np.flatnonzero(sizes % dtype.itemsize)[:1]:
        raise _Unfit(
            index, f"its {sizes[index]:,} bytes are no whole number of those. Check `decode`"
        )
    numbers = np.require(content[offsets[0] : offsets[-1]].view(dtype), requirements="A")
    return numbers, (offsets - offsets[0]) // dtype.itemsize


def _tensors(
    content: np.ndarray, offsets: np.ndarray, decoding: Decoding, shape: Shape
) -> tuple[np.ndarray, np.ndarray]:
    def numbers_of(index: int) -> memoryview:
        try:
            dtype, own, numbers = tensor_parts(content[offsets[index] : offsets[index + 1]].data)
        except ValueError as error:
            raise _Unfit(index, str(error)) from None
        if dtype != decoding.dtype:
            raise _Unfit(index, f"it holds {dtype}, and others {decoding.dtype}. {_LEAVE_OUT}")
        if len(own) == len(shape) and any(
            one not in (None, size) for one, size in zip(shape, own, strict=True)
        ):
            raise _Unfit(index, _misfit(f"the shape {own}", shape))
        return numbers

    sizes = np.diff(offsets)
    if len(sizes) and (sizes == sizes[0]).all():
        # Tensors of one shape start alike, so the first speaks for all.
        rows, size = content[offsets[0] : offsets[-1]].reshape(len(sizes), -1), len(numbers_of(0))
        heads = rows[:, : sizes[0] - size]
        if (heads == heads[0]).all():
            joined = np.ascontiguousarray(rows[:, sizes[0] - size :]).ravel()
            return _raw(joined, np.arange(len(offsets)) * size, decoding, shape)
    parts = list(map(numbers_of, range(len(sizes))))
    return _raw(np.frombuffer(b"".join(parts), np.uint8), _offsets(parts), decoding, shape)


def _images(
    content: np.ndarray, offsets: np.ndarray, decoding: Decoding, shape: Shape
) -> tuple[np.ndarray, np.ndarray]:
    sizes, dtype = [size or 0 for size in shape[-3:]], str(decoding.dtype)
    count, unit = len(offsets) - 1, math.prod(sizes)
    pixels = allocate_huge(count * unit, np.dtype(dtype).type)
    for index, target in enumerate(pixels.reshape(count, *sizes)):
        try:
            image = images.decoded(content[offsets[index] : offsets[index + 1]], sizes[2], dtype)
        except ValueError as error:
            raise _Unfit(index, str(error)) from None
        if image.shape != target.shape and not decoding.resizes:
            raise _Unfit(
                index,
                f"it has the shape {image.shape}, and others {target.shape}. To resize them all, "
                "give a height and a width in `shapes`",
            )
        images.resize_into(image, target)
    return pixels, np.arange(count + 1) * unit


def _inflated(packed: np.ndarray, index: int) -> bytes:
    stream = zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        content = stream.decompress(packed.data, MAX_RECORD_BYTES)
        if stream.eof:
            return content
    raise _Unfit(
        index, f"it is damaged, or unpacks to over {MAX_RECORD_BYTES:,} bytes. {_LEAVE_OUT}"
    )


def _offsets(parts: Sequence[Sized]) -> np.ndarray:
    return offsets_from_lengths(np.array([len(part) for part in parts], np.int64))


def _stored_type(decoding: Decoding) -> np.dtype:
    return np.dtype(_STORED.get(str(decoding.dtype), decoding.dtype))


def _misfit(found: str, shape: Shape) -> str:
    return (
        f"it has {found}, and the shape is {shape}. Check `shapes`, where the first size can be "
        "left open for any length"
    )


def _error(name: str, decoding: Decoding, reason: str, column: str, content: bytes) -> ContentError:
    return ContentError(
        f'Column "{name}" cannot be decoded as {decoding}: {reason}.', column, content
    )
