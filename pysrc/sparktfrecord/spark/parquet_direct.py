"""Executors reading Parquet columns themselves, which skips Spark's costly row hand-off.

Wherever the result might differ from Spark's, the write goes through Spark instead.
"""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.errors import TFRecordError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split
from sparktfrecord.files.uris import Resolver
from sparktfrecord.files.versions import Version
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import logical_type, map_scalars
from sparktfrecord.sources.parquet import ParquetSource
from sparktfrecord.sources.parquet_file import ParquetFile, is_checksum_failure, open_parquet_file
from sparktfrecord.spark.parquet_plan import ParquetScan
from sparktfrecord.threads import for_each

DIRECT_BATCH_BYTES = 8 << 20

_SPLIT_BYTES = 32 << 20
# Before this, Spark may move dates and times between the Julian and Gregorian calendars.
_FIRST_SAFE_DAY = datetime.datetime(1900, 1, 2)


class NeedsSpark(Exception):
    """Only Spark's own reader is certain to give the right rows."""


@contextmanager
def left_to_spark() -> Iterator[None]:
    """Whatever stops us reading a file, Spark may read it, skip it, or say what is wrong.

    But Spark does not verify checksums, and would pass a damaged value on.
    """
    try:
        yield
    except (TFRecordError, OSError, pa.ArrowException) as error:
        if is_checksum_failure(error):
            raise
        raise NeedsSpark from error


@dataclass(frozen=True, kw_only=True, eq=False)
class DirectSource(ParquetSource):
    """The columns that a table takes from its files unchanged, under their names there."""

    # Where each of them stands in the table.
    positions: list[int]

    @staticmethod
    def of(
        scan: ParquetScan, layout: Layout, resolver: Resolver, target: Location
    ) -> "DirectSource":
        """Raise NeedsSpark if the schema or the first file already shows the need."""
        pairs = enumerate(zip(scan.columns, layout.columns, strict=True))
        columns = {at: Column(name, one.type) for at, (name, one) in pairs if name is not None}
        if any(_has_nested_times(column.type) for column in columns.values()):
            raise NeedsSpark
        with left_to_spark():
            files = resolver.all([unquote(uri) for uri in scan.uris])
            # Executors are known to reach no store but their disks and the target's.
            if any(file.prefix not in ("", target.prefix) for file in files):
                raise NeedsSpark
            infos = for_each(Location.info, files, files[0].is_local)
            if (
                not all(one.is_file for one in infos)
                or sum(one.size for one in infos) != scan.bytes
            ):
                raise NeedsSpark
            splits = [
                Split(file, start, min(start + _SPLIT_BYTES, version.size), version=version)
                for file, version in zip(files, map(Version.of, files, infos), strict=True)
                for start in range(0, version.size, _SPLIT_BYTES)
            ]
            description = Description(Layout(tuple(columns.values())), {}, 0)
            source = DirectSource(description=description, splits=splits, positions=list(columns))
            with open_parquet_file(files[0]) as first:
                source.check(first)
        return source

    def batches(self, splits: Sequence[Split]) -> Iterator[pa.RecordBatch]:
        with left_to_spark():
            yield from self.read(splits, DIRECT_BATCH_BYTES)

    def read_file(
        self, file: ParquetFile, splits: Sequence[Split], batch_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        self.check(file)
        times = [at for at, one in enumerate(self.schema.types) if pa.types.is_temporal(one)]
        for batch in file.batches(splits, self.schema.names, batch_bytes):
            if any(_is_ancient(batch.column(position)) for position in times):
                raise NeedsSpark
            yield batch

    def check(self, file: ParquetFile) -> None:
        """Require each column under its exact name, with the type that Spark gives it."""
        schema = file.schema
        spellings = [name.lower() for name in schema.names]
        if len(set(spellings)) < len(spellings):
            raise NeedsSpark
        for column in self.description.layout.columns:
            if (position := schema.get_field_index(column.name)) < 0:
                raise NeedsSpark
            stored = schema.field(position).type
            if pa.types.is_timestamp(stored) and stored.unit == "ns":
                raise NeedsSpark
            if _comparable(logical_type(stored, column.name)) != _comparable(column.type):
                raise NeedsSpark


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
