"""A set of Parquet files as one table: their common schema, and batches that all have it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from sparktfrecord.arguments import require_known
from sparktfrecord.codec.flatten import plain
from sparktfrecord.errors import RecordError, SchemaError, TFRecordError
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import common_type, logical_type, type_name
from sparktfrecord.storage.listing import Shard, list_shards
from sparktfrecord.storage.locations import Location, for_each
from sparktfrecord.storage.parquet import open_parquet, row_group_batches, stored_schema
from sparktfrecord.storage.partitions import infer_type
from sparktfrecord.storage.stretches import divide
from sparktfrecord.storage.table_reader import FolderColumns
from sparktfrecord.storage.uris import Paths, Resolver
from sparktfrecord.storage.versions import unchanged


@dataclass(frozen=True)
class RowGroup:
    shard: Shard
    index: int
    rows: int
    bytes: int
    # The rows of its file that come before it.
    first_row: int


def is_parquet(shard: Shard) -> bool:
    if shard.manifest:
        return False
    with shard.location.explained("read"), shard.location.open() as file:
        return bool(file.read(4) == b"PAR1")


@contextlib.contextmanager
def reading_parquet(location: Location, is_small: bool = False) -> Iterator[pq.ParquetFile]:
    """Open a file, and name it in any error while it is read."""
    try:
        with location.open() as file:
            yield open_parquet(file, is_small)
    except TFRecordError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise unreadable(location, error) from None


def unreadable(location: Location, error: Exception) -> RecordError:
    reason = " ".join(str(error).split()).rstrip(".")
    return RecordError(
        f"Cannot read {location} as Parquet: {reason}. Restore the file, or leave it out."
    )


class ParquetFiles:
    def __init__(self, path: Paths, resolver: Resolver | None = None) -> None:
        self.shards = shards = list_shards((resolver or Resolver()).all(path))
        is_local = all(shard.location.is_local for shard in shards)
        self.groups: list[RowGroup] = []
        # Top-level scalars that the footers show to have a null, and arrays of a declared length.
        self.with_nulls: set[str] = set()
        self.fixed_lengths: dict[str, int | None] = {}
        self._types: dict[str, tuple[pa.DataType, Location]] = {}
        self._refusals: dict[str, TFRecordError] = {}
        known: list[pa.Schema] = []
        for shard, (schema, groups, with_nulls) in zip(
            shards, for_each(_footer, shards, is_local), strict=True
        ):
            self.groups += groups
            self.with_nulls |= with_nulls
            if schema not in known:
                known.append(schema)
                for field in schema:
                    self._add_column(field, shard.location)
        for schema in known:
            self.with_nulls |= self._types.keys() - schema.names
        folders = dict.fromkeys(name for shard in shards for name in shard.partition)
        partition_by = tuple(name for name in folders if name not in self._types)
        columns = [Column(name, data_type) for name, (data_type, _) in self._types.items()]
        columns += [
            Column(name, infer_type([shard.partition.get(name) for shard in shards]))
            for name in partition_by
        ]
        self._layout = Layout(tuple(columns), partition_by=partition_by)
        self.schema = self._layout.schema

    def _add_column(self, field: pa.Field, file: Location) -> None:
        name = field.name
        length = field.type.list_size if pa.types.is_fixed_size_list(field.type) else None
        self.fixed_lengths[name] = (
            length if self.fixed_lengths.get(name, length) == length else None
        )
        try:
            data_type = logical_type(field.type, name)
            known, known_file = self._types.get(name, (data_type, file))
            if (common := common_type(known, data_type)) is None:
                raise SchemaError(
                    f'Column "{name}" is {type_name(known)} in {known_file} but '
                    f"{type_name(data_type)} in {file}. Read those files apart, or leave it out."
                )
            self._types[name] = common, known_file
        except TFRecordError as refusal:
            # It matters only if the column is asked for.
            self._refusals[name] = refusal
            self._types[name] = pa.null(), file

    def layout(self, columns: Sequence[str]) -> Layout:
        require_known("columns", columns, self.schema.names)
        for name in columns:
            if name in self._refusals:
                raise self._refusals[name]
        return self._layout.select(columns)

    def tasks(self, workers: int, task_bytes: int) -> list[list[RowGroup]]:
        return divide(self.groups, lambda one: (one.shard.location, one.bytes), workers, task_bytes)

    @staticmethod
    def batches(
        layout: Layout, groups: Sequence[RowGroup], batch_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        """Yield row groups with the layout's types. A column that a file lacks is null."""
        description, stored = (
            Description(layout, {}, 0),
            replace(layout, columns=layout.stored_columns),
        )
        for shard, own in groupby(groups, lambda group: group.shard):
            with (
                unchanged(shard.location, shard.version) as check,
                reading_parquet(shard.location) as parquet,
            ):
                in_file = {path[0] for path in parquet.reader.column_paths}
                present = [name for name in stored.schema.names if name in in_file]
                folders = FolderColumns(description, [shard.partition])
                for group in own:
                    for batch in row_group_batches(parquet, group.index, present, batch_bytes):
                        check()
                        yield folders.added_to(_conformed(batch, stored.schema))


def _footer(shard: Shard) -> tuple[pa.Schema, list[RowGroup], set[str]]:
    with reading_parquet(shard.location) as parquet:
        groups, with_nulls, first_row = [], set(), 0
        metadata, paths = parquet.metadata, parquet.reader.column_paths
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            groups.append(RowGroup(shard, index, group.num_rows, group.total_byte_size, first_row))
            first_row += group.num_rows
            for position, path in enumerate(paths):
                statistics = group.column(position).statistics if len(path) == 1 else None
                if statistics is not None and statistics.null_count:
                    with_nulls.add(path[0])
        return stored_schema(parquet), groups, with_nulls


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    nothing = pa.nulls(batch.num_rows)
    columns = [plain(arrays.get(field.name, nothing)).cast(field.type) for field in schema]
    return pa.record_batch(columns, schema=schema) if columns else batch.select([])
