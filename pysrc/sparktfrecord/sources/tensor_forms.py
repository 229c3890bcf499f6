"""Settling the shape of each column of tensors, and how its bytes are decoded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparktfrecord.codec.contents import form_of
from sparktfrecord.codec.flatten import flatten
from sparktfrecord.errors import ArgumentError
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.tensors import IMAGE, RAW, Decoding, Shape, decoding_named
from sparktfrecord.sources.source import Source

_PEEK_BYTES, _PEEK_ROWS = 1 << 20, 4


def tensor_form(
    source: Source, column: Column, position: int, decode: Any, shape: Shape | None
) -> tuple[Decoding | None, Shape | None]:
    """Fill in what the user left out: from what the files declare, or else from the first value."""
    feature, declared = column.features[position], column.decoding
    decoding = declared if decode is None else decoding_named(decode)
    if decoding and declared and decoding.form == declared.form:
        decoding = (
            declared if decoding.form == IMAGE else replace(decoding, is_zlib=declared.is_zlib)
        )
    own_shape = column.shape if decoding == declared else ()
    if decoding is None:
        shape = shape or source.shapes.get(feature.name) or own_shape or None
        if shape and not feature.depth:
            hint = " For bytes, give `decode` too." * (feature.type == pa.binary())
            raise ArgumentError(
                f'`shapes` names "{feature.name}", which holds single values, not arrays.{hint}'
            )
        return None, shape
    if feature.type not in (pa.binary(), pa.string()):
        raise ArgumentError(f'`decode` names "{feature.name}", which does not hold bytes.')
    if feature.depth > 1:
        raise ArgumentError(f'`decode` names "{feature.name}", which holds arrays of arrays.')
    # A list of values comes before the sizes of each.
    lists: Shape = (None,) * feature.depth
    if decoding.form == IMAGE and shape:
        channels = own_shape[-1] if own_shape else 3
        return replace(decoding, resizes=True), _image_shape(feature.name, shape, lists, channels)
    is_known = decoding.dtype and (decoding.form != IMAGE or None not in own_shape[-3:])
    if is_known and (shape or decoding == declared):
        return decoding, shape or own_shape
    with source.naming_records():
        content = _first_value(source, column, position)
        if content is None:
            raise ArgumentError(f'`decode` names "{feature.name}", which has no value in any row.')
        decoding, found = form_of(content, decoding, feature.name, column.name)
    if own_shape and decoding.form == IMAGE:
        found = (*found[:2], own_shape[-1])
    is_open = decoding.form != RAW and 0 in found[:1]
    return decoding, shape or (*lists, *([None, *found[1:]] if is_open else found))


def _image_shape(name: str, given: Shape, lists: Shape, channels: int | None) -> Shape:
    if len(given) > 3 or given[0] is None:
        lists, given = given[: len(lists)], given[len(lists) :]
    shape = (*given, channels) if len(given) == 2 else given
    if len(shape) != 3 or None in shape or shape[2] not in (1, 3, 4):
        raise ArgumentError(
            f'`shapes` must give the images of "{name}" a height and a width, and may add 1, 3 or '
            "4 channels."
        )
    return (*lists, *shape)


def _first_value(source: Source, column: Column, position: int) -> bytes | None:
    own = source.select([column.name])

    def values() -> Iterator[pa.Array]:
        for batch in own.read(own.splits, _PEEK_BYTES):
            for first in range(0, len(batch), _PEEK_ROWS):
                block = own.completed(pa.table(batch[first : first + _PEEK_ROWS]))
                yield list(flatten(block[0].combine_chunks(), column, False))[
                    position
                ].values.drop_null()

    return next((one[0].cast(pa.binary()).as_py() for one in values() if len(one)), None)
