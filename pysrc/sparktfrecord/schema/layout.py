"""Which features stand for each column of a table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import pyarrow as pa

from sparktfrecord.arguments import choice, quoted, require_known
from sparktfrecord.errors import LimitError, SchemaError
from sparktfrecord.limits import MAX_FEATURES
from sparktfrecord.schema.tensors import Decoding, Shape, tensor_shape
from sparktfrecord.schema.types import VECTOR, is_wide_number, logical_type, type_name

EXAMPLE, SEQUENCE_EXAMPLE, BYTE_ARRAY = RECORD_TYPES = ("Example", "SequenceExample", "ByteArray")
# What the JVM connector calls the one column of ByteArray records.
BYTE_ARRAY_COLUMN = "byteArray"


class Kind(IntEnum):
    """The three lists of a `tf.train.Feature`, by their field numbers."""

    BYTES = 1
    FLOAT = 2
    INT64 = 3

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Feature:
    """One leaf of a column: scalars of one type inside `depth` levels of arrays."""

    name: str
    type: pa.DataType
    kind: Kind
    depth: int
    # An empty feature, written only to tell a struct of nulls from a null struct.
    is_marker: bool = False
    # Whether unsigned 64-bit integers are stored as the signed ones with the same bits.
    as_bits: bool = False

    @property
    def length_keys(self) -> list[str]:
        """The features that hold the lengths of inner arrays, outermost first."""
        return [f"{self.name}/row_lengths_{level}" for level in range(1, self.depth)]


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    exact: bool = False
    sparse: bool = False
    as_bits: bool = False
    # For a column of tensors: their shape, laid over a row's values end to end.
    shape: Shape = ()
    # Whether its floats had 16 bits.
    is_half: bool = False
    # For bytes that are known to hold a tensor or an image.
    decoding: Decoding | None = None

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The column's leaves, in the order that flattening and assembling visit them."""
        return tuple(self._leaves(self.name, self.type, 0))

    @property
    def keys(self) -> list[str]:
        return [key for leaf in self.features for key in (leaf.name, *leaf.length_keys)]

    def _leaves(self, name: str, data_type: pa.DataType, depth: int) -> Iterator[Feature]:
        if data_type == VECTOR:
            if self.sparse:
                yield from self._leaves(f"{name}/indices", pa.int32(), depth + 1)
                name = f"{name}/values"
            yield from self._leaves(name, pa.float64(), depth + 1)
        elif pa.types.is_map(data_type):
            yield from self._leaves(f"{name}/keys", data_type.key_type, depth + 1)
            yield from self._leaves(f"{name}/values", data_type.item_type, depth + 1)
        elif pa.types.is_list(data_type):
            yield from self._leaves(name, data_type.value_type, depth + 1)
        elif pa.types.is_struct(data_type):
            for field in data_type:
                yield from self._leaves(f"{name}/{field.name}", field.type, depth)
            if depth == 0:
                yield Feature(name, pa.int64(), Kind.INT64, 1, is_marker=True)
        else:
            as_bits = self.as_bits and data_type == pa.uint64()
            yield Feature(name, data_type, self._kind(data_type), depth, as_bits=as_bits)

    def _kind(self, data_type: pa.DataType) -> Kind:
        if is_wide_number(data_type):
            return Kind.BYTES if self.exact else Kind.FLOAT
        if pa.types.is_float32(data_type):
            return Kind.FLOAT
        if data_type in (pa.string(), pa.binary()) or pa.types.is_dictionary(data_type):
            return Kind.BYTES
        return Kind.INT64


@dataclass(frozen=True)
class Layout:
    """A table's columns. Those in `partition_by` live in folder names, not in records."""

    columns: tuple[Column, ...]
    record_type: str = EXAMPLE
    partition_by: tuple[str, ...] = ()

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    @cached_property
    def stored_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.name not in self.partition_by)

    @cached_property
    def stored_schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.stored_columns])

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(feature for column in self.stored_columns for feature in column.features)

    def is_feature_list(self, feature: Feature) -> bool:
        return self.record_type == SEQUENCE_EXAMPLE and feature.depth == 2

    def select(self, names: Sequence[str]) -> "Layout":
        require_known("columns", names, self.schema.names)
        by_name = {column.name: column for column in self.columns}
        return replace(self, columns=tuple(by_name[name] for name in names))


def check_record_type(record_type: str) -> str:
    return choice("record_type", record_type, RECORD_TYPES)


def column_for(field: pa.Field) -> Column:
    data_type, (shape, item_type) = logical_type(field.type, field.name), tensor_shape(field.type)
    return Column(field.name, data_type, shape=shape, is_half=item_type == pa.float16())


def layout_for(
    schema: pa.Schema,
    record_type: str = EXAMPLE,
    partition_by: tuple[str, ...] = (),
    exact: Collection[str] = (),
    sparse: bool = False,
    as_bits: bool = False,
) -> Layout:
    """Lay out an Arrow schema, refusing what records cannot hold."""
    require_known("partition_by", partition_by, schema.names)
    columns = tuple(
        replace(column_for(field), exact=field.name in exact, sparse=sparse) for field in schema
    )
    if as_bits:
        columns = tuple(
            replace(one, as_bits=any(leaf.type == pa.uint64() for leaf in one.features))
            for one in columns
        )
    layout = Layout(columns, record_type, partition_by)
    check_keys(layout)
    if not layout.stored_columns:
        raise SchemaError("No column is left for the records. Keep one outside `partition_by`.")
    for column in columns:
        if column.name in partition_by and (
            pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.null())
        ):
            raise SchemaError(
                f'Column "{column.name}" has the type {type_name(column.type)}, which cannot '
                "name a folder. Partition by text, numbers, booleans, dates or timestamps."
            )
    stored_types = [column.type for column in layout.stored_columns]
    if record_type == BYTE_ARRAY and stored_types not in ([pa.binary()], [pa.string()]):
        raise SchemaError(
            'With record_type = "ByteArray" the table must have one column, binary or string, '
            f"but it has {quoted([column.name for column in layout.stored_columns])}. "
            "Select the column that holds the serialized records."
        )
    return layout


def check_keys(layout: Layout) -> None:
    owners: dict[str, str] = {}
    seen: set[str] = set()
    for column in layout.columns:
        if column.name in seen:
            raise SchemaError(f'Two columns are named "{column.name}". Rename one of them.')
        seen.add(column.name)
        for key in column.keys:
            if key in owners:
                raise SchemaError(
                    f'Columns "{owners[key]}" and "{column.name}" would both be stored as the '
                    f'feature "{key}". Rename one of them.'
                )
            owners[key] = column.name
    check_feature_count(len(owners))


def check_feature_count(features: int) -> None:
    if features > MAX_FEATURES:
        raise LimitError(
            f"The data has more than {MAX_FEATURES:,} features. Select fewer with `schema` when "
            "reading, or gather columns into arrays when writing."
        )
