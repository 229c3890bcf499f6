"""Joining the rows that Spark kept and computed to their other columns, read from Parquet here."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.batches import take_rows
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import Resolver
from sparktfrecord.files.versions import Version
from sparktfrecord.schema.layout import Layout
from sparktfrecord.sources.parquet_file import ParquetFile, open_parquet_file
from sparktfrecord.spark.parquet_direct import (
    DIRECT_BATCH_BYTES,
    DirectSource,
    NeedsSpark,
    left_to_spark,
)
from sparktfrecord.spark.parquet_plan import ParquetScan

# Below this many plain numbers, a row's file name costs as much to hand over as they would.
_MIN_FIXED_WIDTH_COLUMNS = 8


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
    """`rest` is as `ParquetScan.rest` describes."""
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
        is_new = np.asarray(pc.not_equal(uris[1:], uris[:-1])) | (np.diff(numbers) <= 0)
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
            is_unbroken = wanted[-1] - wanted[0] == count - 1
            yield (
                self._batch.slice(wanted[0], count)
                if is_unbroken
                else take_rows(self._batch, wanted)
            )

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
