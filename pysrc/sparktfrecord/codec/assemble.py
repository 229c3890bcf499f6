"""Flat leaves as nested Arrow columns: the reverse of `flatten`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import bitmap, list_array, validity
from sparktfrecord.codec.flatten import Leaf
from sparktfrecord.codec.from_wire import Mismatch
from sparktfrecord.codec.vectors import vector_array
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.types import VECTOR


def assemble(column: Column, leaves: list[Leaf]) -> pa.Array:
    """Build a column from a leaf for each of its features."""
    return _Assembler(column, iter(leaves)).build(column.type, 0)[0]


@dataclass
class _Assembler:
    column: Column
    remaining: Iterator[Leaf]

    def build(self, data_type: pa.DataType, depth: int) -> tuple[pa.Array, list[Leaf]]:
        """Return the array at this place in the column's type, and the leaves it took."""
        if data_type == VECTOR:
            return self._vector(depth)
        if pa.types.is_struct(data_type):
            return self._struct(data_type, depth)
        if not pa.types.is_nested(data_type):
            leaf = next(self.remaining)
            return leaf.values, [leaf]
        items, leaves = self.build(data_type.field(0).type, depth + 1)
        lists = self._lists(items, leaves, depth)
        if pa.types.is_map(data_type):
            lists = pa.Array.from_buffers(
                data_type, len(lists), lists.buffers()[:2], children=[items]
            )
        return lists, leaves

    def _lists(self, items: pa.Array, leaves: list[Leaf], depth: int) -> pa.Array:
        offsets = leaves[0].offsets[depth]
        if not all(np.array_equal(offsets, leaf.offsets[depth]) for leaf in leaves[1:]):
            raise self._uneven()
        return list_array(offsets, items, None if depth else leaves[0].present)

    def _struct(self, data_type: pa.DataType, depth: int) -> tuple[pa.Array, list[Leaf]]:
        built = [self.build(field.type, depth) for field in data_type]
        members = [member for member, _ in built]
        leaves = [leaf for _, taken in built for leaf in taken]
        if len({len(member) for member in members}) > 1:
            raise self._uneven()
        present = None
        if depth == 0:
            leaves.append(next(self.remaining))
            masks = [validity(member) for member in members] + [leaves[-1].present]
            if all(mask is not None for mask in masks):
                present = np.any(np.array(masks), axis=0)
        rows = len(members[0])
        return pa.Array.from_buffers(data_type, rows, [bitmap(present)], children=members), leaves

    def _vector(self, depth: int) -> tuple[pa.Array, list[Leaf]]:
        if not self.column.sparse:
            values, leaves = self.build(VECTOR.field("values").type, depth)
            return vector_array(values), leaves
        leaves = [next(self.remaining), next(self.remaining)]
        indices, values = (self._lists(leaf.values, leaves, depth) for leaf in leaves)
        size = leaves[0].vector_size
        return vector_array(values, indices, size[1] if size else 0), leaves

    def _uneven(self) -> Mismatch:
        return Mismatch(
            f'the features of column "{self.column.name}" differ in length. '
            "In `schema`, list them as separate columns."
        )
