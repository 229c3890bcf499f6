"""Giving tensors their shapes and dtypes as a table leaves for its user. Inside, they are flat."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import require_known
from sparktfrecord.codec.contents import decoded_leaf
from sparktfrecord.codec.flatten import flatten
from sparktfrecord.codec.tensor_arrays import shaped_array
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.tensors import IMAGE, Decoding, Shape, checked_shape
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.sources.source import Batches, Source
from sparktfrecord.sources.tensor_forms import tensor_form

_MAX_DECODED_VALUES = 1 << 24


@dataclass(frozen=True)
class _Form:
    column: Column
    decoding: Decoding | None
    shape: Shape | None


class Presentation:
    def __init__(
        self,
        source: Source,
        decode: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Any] | None = None,
        as_lists: bool = False,
    ) -> None:
        """With `as_lists`, tensors are nested lists, whose floats have at least 32 bits."""
        for argument, given in (("decode", decode), ("shapes", shapes)):
            if not isinstance(given or {}, Mapping):
                raise ArgumentError(f"`{argument}` must have a value for each column, by its name.")
            require_known(argument, given or {}, source.schema.names)
        self._as_lists, self._forms = as_lists, dict[str, _Form]()
        decode, shapes = decode or {}, shapes or {}
        for column in source.description.layout.columns:
            name = column.name
            is_named = name in decode or name in shapes
            # Unasked, images stay as they are stored: decoded, they would seldom fit in memory.
            is_image = column.decoding and column.decoding.form == IMAGE
            if is_named or ((column.shape or column.decoding or column.is_half) and not is_image):
                if len(column.features) > 1:
                    raise ArgumentError(
                        f'"{name}" is a struct or map, which cannot be decoded or shaped.'
                    )
                shape = checked_shape(name, shapes[name]) if name in shapes else None
                self._forms[name] = _Form(
                    column, *tensor_form(source, column, 0, decode.get(name), shape)
                )
        types = {
            name: self._array(pa.array([], form.column.type), form).type
            for name, form in self._forms.items()
        }
        self.schema = (
            pa.schema((one.name, types.get(one.name, one.type)) for one in source.schema)
            if types
            else source.schema
        )

    @property
    def decodes(self) -> bool:
        return any(form.decoding for form in self._forms.values())

    def select(self, columns: Sequence[str]) -> "Presentation":
        chosen = copy.copy(self)
        chosen.schema = pa.schema(map(self.schema.field, columns))
        chosen._forms = {name: form for name, form in self._forms.items() if name in columns}
        return chosen

    def of(self, batches: Batches) -> Batches:
        for batch in batches:
            step = max(1, len(batch) * _MAX_DECODED_VALUES // max(1, self._pixels(batch)))
            for first in range(0, len(batch), step) if self._forms else ():
                arrays = batch[first : first + step].columns
                for name, form in self._forms.items():
                    position = self.schema.get_field_index(name)
                    arrays[position] = self._array(arrays[position], form)
                yield pa.record_batch(arrays, schema=self.schema)
            if not self._forms:
                yield batch

    def _pixels(self, batch: pa.RecordBatch) -> int:
        return sum(
            math.prod(size or 1 for size in form.shape or ())
            * len(batch[name].flatten() if form.column.features[0].depth else batch)
            for name, form in self._forms.items()
            if form.decoding and form.decoding.form == IMAGE
        )

    def _array(self, array: pa.Array, form: _Form) -> pa.Array:
        column, shape = form.column, form.shape
        is_half = column.is_half and not self._as_lists
        if shape is None:
            return array.cast(map_scalars(array.type, lambda _: pa.float16())) if is_half else array
        (leaf,) = flatten(array, column, may_split=False)
        if form.decoding:
            leaf = decoded_leaf(leaf, form.decoding, shape, column.name, column.name)
        else:
            _check_sizes(np.diff(leaf.row_starts()[-1]), leaf.present, shape, column.name)
        if form.decoding and form.decoding.dtype == "bool":
            leaf.values = leaf.values.cast(pa.bool_())
        elif is_half or (self._as_lists and leaf.values.type == pa.float16()):
            leaf.values = leaf.values.cast(pa.float16() if is_half else pa.float32())
        return shaped_array(leaf, shape, self._as_lists)


def _check_sizes(sizes: np.ndarray, present: np.ndarray | None, shape: Shape, name: str) -> None:
    sizes, unit = sizes if present is None else sizes[present], math.prod(one or 1 for one in shape)
    for size in sizes[sizes % unit != 0 if None in shape else sizes != unit][:1]:
        raise SchemaError(
            f'A row of "{name}" has {size} values, which do not make the shape {shape}. '
            "Check `shapes`."
        )
