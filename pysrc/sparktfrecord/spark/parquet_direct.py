"""Executors reading Parquet columns themselves, which skips Spark's costly row hand-off.

Wherever the result might differ from Spark's, the write goes through Spark instead.
"""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparktfrecord.errors import TFRecordError
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.types import logical_type, map_scalars
from sparktfrecord.spark.parquet_plan import ParquetScan
from sparktfrecord.storage.locations import Location, for_each
from sparktfrecord.storage.parquet import open_parquet, row_group_batches
from sparktfrecord.storage.parquet_files import unreadable
from sparktfrecord.storage.stretches import divide
from sparktfrecord.storage.uris import Resolver
from sparktfrecord.storage.versions import Version, unchanged

_PIECE_BYTES = 32 << 20
# Before this, Spark may move dates and times between the Julian and Gregorian calendars.
_FIRST_SAFE_DAY = datetime.datetime(1900, 1, 2)


class NeedsSpark(Exception):
    """Only Spark's own reader is certain to give the right rows."""


@dataclass(frozen=True)
class Piece:
    """The row groups whose middles lie in a range of a file's bytes."""

    file: Location
    version: Version
    start: int
    end: int


@contextmanager
def left_to_spark(file: Location | None = None) -> Iterator[None]:
    """Whatever stops us reading a file, Spark may read it, skip it, or say what is wrong.

    But Spark does not verify checksums, and would pass a damaged value on.
    """
    try:
        yield
    except (TFRecordError, OSError, pa.ArrowException) as error:
        if file is not None and "checksum" in str(error):
            raise unreadable(file, error) from None
        raise NeedsSpark from error


@dataclass(frozen=True)
class DirectReader:
    # By position in the table, each under its name in the files.
    columns: dict[int, Column]
    resolver: Resolver

    @staticmethod
    def of(scan: ParquetScan, layout: Layout, resolver: Resolver) -> "DirectReader":
        pairs = enumerate(zip(scan.columns, layout.columns, strict=True))
        columns = {at: Column(name, one.type) for at, (name, one) in pairs if name is not None}
        return DirectReader(columns, resolver)

    def files(self, scan: ParquetScan, target: Location) -> dict[Location, Version]:
        """Raise NeedsSpark if the schema or the first file already shows the need."""
        if any(_has_nested_times(column.type) for column in self.columns.values()):
            raise NeedsSpark
        with left_to_spark():
            files = self.resolver.all([unquote(uri) for uri in scan.uris])
            # Executors are known to reach no store but their disks and the target's.
            if any(file.prefix not in ("", target.prefix) for file in files):
                raise NeedsSpark
            with files[0].open() as source:
                self.check(open_parquet(source))
            infos = for_each(Location.info, files, files[0].is_local)
            if (
                not all(info.is_file for info in infos)
                or sum(one.size for one in infos) != scan.bytes
            ):
                raise NeedsSpark
            return {file: Version.of(file, info) for file, info in zip(files, infos, strict=True)}

    def batches(self, pieces: list[Piece]) -> Iterator[pa.RecordBatch]:
        for piece in _joined(pieces):
            with (
                left_to_spark(piece.file),
                piece.file.open() as source,
                unchanged(piece.file, piece.version) as check,
            ):
                parquet = open_parquet(source)
                self.check(parquet)
                for index in range(parquet.num_row_groups):
                    if piece.start <= _middle(parquet.metadata.row_group(index)) < piece.end:
                        for batch in self.row_group(parquet, index):
                            check()
                            yield batch

    def row_group(self, parquet: pq.ParquetFile, index: int) -> Iterator[pa.RecordBatch]:
        columns = list(self.columns.values())
        times = [at for at, column in enumerate(columns) if pa.types.is_temporal(column.type)]
        for batch in row_group_batches(parquet, index, [column.name for column in columns]):
            if any(_is_ancient(batch.column(position)) for position in times):
                raise NeedsSpark
            yield batch

    def check(self, parquet: pq.ParquetFile) -> None:
        """Require each column under its exact name, with the type that Spark gives it."""
        schema = parquet.schema_arrow
        spellings = [name.lower() for name in schema.names]
        if len(set(spellings)) < len(spellings):
            raise NeedsSpark
        for column in self.columns.values():
            if (position := schema.get_field_index(column.name)) < 0:
                raise NeedsSpark
            stored = schema.field(position).type
            if pa.types.is_timestamp(stored) and stored.unit == "ns":
                raise NeedsSpark
            if _comparable(logical_type(stored, column.name)) != _comparable(column.type):
                raise NeedsSpark


def divide_files(
    files: dict[Location, Version], workers: int, task_bytes: int
) -> list[list[Piece]]:
    pieces = [
        Piece(file, version, start, min(start + _PIECE_BYTES, version.size))
        for file, version in files.items()
        for start in range(0, version.size, _PIECE_BYTES)
    ]
    return divide(pieces, lambda one: (one.file, one.end - one.start), workers, task_bytes)


def _comparable(data_type: pa.DataType) -> pa.DataType:
    """Set aside what changes no stored value: dictionaries and time zones."""

    def plain(scalar: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(scalar):
            return pa.string()
        return pa.timestamp("us") if pa.types.is_timestamp(scalar) else scalar

    return map_scalars(data_type, plain)


def _has_nested_times(data_type: pa.DataType) -> bool:
    without = map_scalars(data_type, lambda one: pa.null() if pa.types.is_temporal(one) else one)
    return bool(pa.types.is_nested(data_type) and without != data_type)


def _is_ancient(times: pa.Array) -> bool:
    return bool(pc.less(pc.min(times), pa.scalar(_FIRST_SAFE_DAY).cast(times.type)).as_py())


def _middle(group: pq.RowGroupMetaData) -> int:
    first, last = group.column(0), group.column(group.num_columns - 1)
    return int(first.data_page_offset + last.data_page_offset) // 2


def _joined(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in pieces:
        if joined and (joined[-1].file, joined[-1].end) == (piece.file, piece.start):
            piece = replace(piece, start=joined.pop().start)
        joined.append(piece)
    return joined
