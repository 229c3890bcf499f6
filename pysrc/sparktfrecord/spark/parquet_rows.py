"""Joining the rows that Spark kept and computed to their other columns, read from Parquet here."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import offsets_from_lengths
from sparktfrecord.spark.parquet_direct import DirectReader, NeedsSpark, left_to_spark
from sparktfrecord.storage.batches import take_rows
from sparktfrecord.storage.locations import Location
from sparktfrecord.storage.parquet import open_parquet
from sparktfrecord.storage.versions import Version, unchanged

# Below this many plain numbers, a row's file name costs as much to hand over as they would.
_MIN_FIXED_WIDTH_COLUMNS = 8


def is_worth_joining(reader: DirectReader) -> bool:
    types = [column.type for column in reader.columns.values()]
    return len(types) >= _MIN_FIXED_WIDTH_COLUMNS or any(
        pa.types.is_nested(one) or one in (pa.string(), pa.binary()) for one in types
    )


def joined_batches(
    reader: DirectReader, files: Mapping[Location, Version], rest: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """`rest` is as `ParquetScan.rest` describes."""
    with ExitStack() as open_file:
        cursor = None
        for uri, numbers, derived in _stretches(rest):
            file = reader.resolver.one(unquote(uri))
            with left_to_spark(file):
                if cursor is None or cursor.uri != uri or numbers[0] < cursor.start:
                    open_file.close()
                    check = open_file.enter_context(unchanged(file, files[file]))
                    cursor = _Cursor(reader, uri, open_file.enter_context(file.open()))
                for stored in cursor.rows(numbers):
                    check()
                    own, derived = iter(derived[: len(stored)].columns), derived[len(stored) :]
                    read = dict(zip(reader.columns, stored.columns, strict=True))
                    width = len(read) + derived.num_columns
                    columns = [read[at] if at in read else next(own) for at in range(width)]
                    yield pa.record_batch(columns, [str(at) for at in range(width)])


def _stretches(rest: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, np.ndarray, pa.RecordBatch]]:
    """Cut batches wherever the file changes or the row numbers go back."""
    for batch in filter(len, rest):
        uris, numbers = batch.column(batch.num_columns - 2), batch.columns[-1].to_numpy()
        is_new = np.asarray(pc.not_equal(uris[1:], uris[:-1])) | (np.diff(numbers) <= 0)
        derived = batch.select(range(batch.num_columns - 2))
        for start, end in itertools.pairwise([0, *(np.flatnonzero(is_new) + 1), len(batch)]):
            yield uris[start].as_py(), numbers[start:end], derived[start:end]


class _Cursor:
    """Moves forward through one file, passing over the row groups that hold no wanted row."""

    def __init__(self, reader: DirectReader, uri: str, file: pa.NativeFile) -> None:
        self.uri, self._reader, self._parquet = uri, reader, open_parquet(file)
        reader.check(self._parquet)
        groups = map(self._parquet.metadata.row_group, range(self._parquet.num_row_groups))
        self._group_starts = offsets_from_lengths(np.array([one.num_rows for one in groups], int))
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._group = -1
        # The row numbers that the batch at hand covers.
        self.start = self._end = 0

    def rows(self, numbers: np.ndarray) -> Iterator[pa.RecordBatch]:
        while len(numbers):
            self._reach(numbers[0])
            count = numbers.searchsorted(self._end)
            wanted, numbers = numbers[:count] - self.start, numbers[count:]
            is_unbroken = wanted[-1] - wanted[0] == count - 1
            yield (
                self._batch.slice(wanted[0], count)
                if is_unbroken
                else take_rows(self._batch, wanted)
            )

    def _reach(self, number: int) -> None:
        group = int(self._group_starts.searchsorted(number, "right")) - 1
        if group == self._parquet.num_row_groups:
            raise NeedsSpark
        if group != self._group:
            self._group, self._end = group, self._group_starts[group]
            self._batches = self._reader.row_group(self._parquet, group)
        while self._end <= number:
            self._batch = next(self._batches)
            self.start, self._end = self._end, self._end + len(self._batch)
