"""Executors reading Parquet columns themselves, which skips Spark's costly row hand-off.

Wherever the result might differ from Spark's, the write goes through Spark instead.
"""

import datetime
import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.batches import byte_size, take_rows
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
_MAX_REPEATED_BYTES = 256 << 20
# Before this, Spark may move dates and times between the Julian and Gregorian calendars.
_FIRST_SAFE_DAY = datetime.datetime(1900, 1, 2)
# Below this many plain numbers, a row's file name costs as much to hand over as they would.
_MIN_FIXED_WIDTH_COLUMNS = 8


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


def is_worth_joining(scan: ParquetScan, layout: Layout) -> bool:
    types = [one for one, name in zip(layout.schema.types, scan.columns, strict=True) if name]
    return len(types) >= _MIN_FIXED_WIDTH_COLUMNS or any(
        pa.types.is_nested(one) or one in (pa.string(), pa.binary()) for one in types
    )


def joined_batches(
    source: DirectSource,
    resolver: Resolver,
    versions: Mapping[Location, Version | None],
    rest: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Join the rows that Spark kept and computed, as in `ParquetScan.rest`, to the others."""
    for uri, same_file in itertools.groupby(_ascending(rest), lambda piece: piece[0]):
        location = resolver.one(unquote(uri))
        with left_to_spark(), open_parquet_file(location, versions.get(location)) as file:
            cursor = _Cursor(source, file)
            for _, numbers, derived in same_file:
                for stored in cursor.rows(numbers):
                    own, derived = iter(derived[: len(stored)].columns), derived[len(stored) :]
                    read = dict(zip(source.positions, stored.columns, strict=True))
                    width = len(read) + derived.num_columns
                    columns = [read[at] if at in read else next(own) for at in range(width)]
                    yield pa.record_batch(columns, [str(at) for at in range(width)])


def _ascending(rest: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, np.ndarray, pa.RecordBatch]]:
    """Cut batches wherever the file changes or the row numbers go back."""
    for batch in filter(len, rest):
        uris, numbers = batch.column(batch.num_columns - 2), batch.columns[-1].to_numpy()
        is_new = np.asarray(pc.not_equal(uris[1:], uris[:-1])) | (np.diff(numbers) < 0)
        derived = batch.select(range(batch.num_columns - 2))
        for start, end in itertools.pairwise([0, *(np.flatnonzero(is_new) + 1), len(batch)]):
            yield uris[start].as_py(), numbers[start:end], derived[start:end]


class _Cursor:
    """Moves through one file, passing over the row groups that hold no wanted row."""

    def __init__(self, source: DirectSource, file: ParquetFile) -> None:
        self._source, self._file, self._groups = source, file, file.row_groups({})
        self._batches: Iterator[pa.RecordBatch] = iter(())
        # The row numbers that the batch at hand covers, and where its row group ends.
        self._start = self._end = self._group_end = 0

    def rows(self, numbers: np.ndarray) -> Iterator[pa.RecordBatch]:
        while len(numbers):
            self._reach(numbers[0])
            count = numbers.searchsorted(self._end)
            wanted, numbers = numbers[:count] - self._start, numbers[count:]
            if (np.diff(wanted) == 1).all():
                yield self._batch.slice(wanted[0], count)
                continue
            # A join repeats a row for each match.
            if np.bincount(wanted).max() > 1 + _MAX_REPEATED_BYTES // (1 + byte_size(self._batch)):
                raise NeedsSpark
            yield take_rows(self._batch, wanted)

    def _reach(self, number: int) -> None:
        if number >= self._file.rows:
            raise NeedsSpark
        if not self._start <= number < self._group_end:
            group = self._groups[
                bisect_right(self._groups, number, key=lambda one: one.first_row) - 1
            ]
            self._end, self._group_end = group.first_row, group.first_row + (group.rows or 0)
            self._batches = self._source.read_file(self._file, [group], DIRECT_BATCH_BYTES)
        while self._end <= number:
            self._batch = next(self._batches)
            self._start, self._end = self._end, self._end + len(self._batch)
