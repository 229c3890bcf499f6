"""TFRecord files as a source of batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from sparktfrecord.schema.layout import BYTE_ARRAY, Column, Kind
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import is_wide_number, map_scalars
from sparktfrecord.storage.dataset import open_dataset
from sparktfrecord.storage.runs import Stretch
from sparktfrecord.storage.scan import scan
from sparktfrecord.storage.stretches import divide_shards, stretches_of
from sparktfrecord.storage.table_reader import read_batches
from sparktfrecord.storage.uris import Paths, Resolver
from sparktfrecord.storage.workers import Workers
from sparktfrecord.training.source import Part, Shape, Source, Table, distinct_values

_PART_BYTES = 16 << 20
# A guess for compressed files, which only sets how many rows are handled at once.
_COMPRESSION_RATIO = 3


class TFRecordSource(Source):
    def __init__(self, path: Paths, resolver: Resolver | None = None, **reading: Any) -> None:
        self._dataset = dataset = open_dataset(path, resolver=resolver, **reading)
        self.schema = dataset.description.layout.schema
        if uncounted := [shard for shard in dataset.shards if shard.records is None]:
            scan(uncounted, Workers(uncounted), BYTE_ARRAY, (), skip_damage=False)

    def open(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Table:
        dataset = self._dataset
        layout = dataset.description.layout.select(columns)
        as_tensors = tuple(
            column if column.name in layout.partition_by else _as_on_wire(column)
            for column in layout.columns
        )
        description = replace(dataset.description, layout=replace(layout, columns=as_tensors))
        parts = [
            Part(sum(one.records or 0 for one in group), partial(_read, description, group))
            for group in divide_shards(dataset.shards, 1, _PART_BYTES)
        ]
        size = sum(
            shard.size * (_COMPRESSION_RATIO if shard.location.name.endswith(".gz") else 1)
            for shard in dataset.shards
        )
        table = Table(description, parts, size / max(1, sum(part.rows for part in parts)))
        table.readers = Workers(dataset.shards).count
        if dataset.is_whole and description.records == table.rows:
            table.with_gaps = {
                feature.name
                for feature in layout.features
                if feature.name in description.profiles
                and not description.is_complete(feature.name)
            }
        return table

    def distinct(self, column: str) -> pa.Array:
        description = self._dataset.description
        data_type = self.schema.field(column).type
        levels = description.profile(column).levels
        if pa.types.is_dictionary(data_type) and all(one.manifest for one in self._dataset.shards):
            return pa.array(levels, pa.string())
        description = replace(description, layout=description.layout.select([column]))
        stretches = [one for shard in self._dataset.shards for one in stretches_of(shard)]
        return distinct_values(
            (batch[0] for batch in read_batches(description, stretches)), data_type
        )


def _as_on_wire(column: Column) -> Column:
    """Skip the conversions that making tensors would only undo."""

    def wire_type(scalar: pa.DataType) -> pa.DataType:
        kind = replace(column, type=scalar).features[0].kind
        if kind == Kind.BYTES:
            return scalar if is_wide_number(scalar) else pa.binary()
        return pa.float32() if kind == Kind.FLOAT else pa.int64()

    return replace(column, type=map_scalars(column.type, wire_type))


def _read(
    description: Description, stretches: list[Stretch], batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    return read_batches(description, stretches, run_bytes=batch_bytes)
