"""Input that has columns: Examples in TFRecord files, and Parquet."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import require_known
from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.codec.records import BadRecord
from sparktfrecord.errors import RecordError
from sparktfrecord.predict.inputs import Chunk, Loaded, Locate, Reader, Reject, in_one_file
from sparktfrecord.storage.dataset import Dataset
from sparktfrecord.storage.parquet_files import ParquetFiles
from sparktfrecord.storage.record_reader import read_runs
from sparktfrecord.storage.runs import Run, Skipped, Stretch
from sparktfrecord.storage.stretches import divide_shards
from sparktfrecord.storage.table_reader import FolderColumns

_PARQUET_BATCH_BYTES = 4 << 20


class _Rejections(Skipped):
    def __init__(self, reject: Reject) -> None:
        super().__init__()
        self._reject = reject

    def add(self, other: Skipped) -> None:
        if place := other.place:
            for record in range(place.record, place.record + other.records):
                self._reject(place.file, record + 1, f"{place}: {other.reason}.")


def record_runs(task: list[Stretch], reject: Reject) -> Iterator[tuple[Locate, Run]]:
    def locate(run: Run, index: int) -> tuple[str, int]:
        place = run.place(index)
        return place.file, place.record + 1

    return ((partial(locate, run), run) for run in read_runs(task, _Rejections(reject)))


class ExampleReader(Reader):
    """Decodes the columns. A model that parses Examples itself gets the records as they are."""

    def __init__(self, dataset: Dataset, keys: tuple[str, ...], raw_name: str | None) -> None:
        self._shards, self._description = dataset.shards, dataset.description
        self._raw_name = raw_name
        schema = dataset.description.layout.schema
        require_known("key_columns", keys, schema.names)
        self.schema = pa.schema({raw_name: pa.binary()}) if raw_name else schema
        self.keys = pa.schema([schema.field(key) for key in keys])

    def tasks(self, workers: int, task_bytes: int) -> list[list[Any]]:
        return divide_shards(self._shards, workers, task_bytes)

    def chunks(self, task: list[Any], columns: list[str], reject: Reject) -> Iterator[Chunk]:
        wanted = list(dict.fromkeys(self.keys.names + ([] if self._raw_name else columns)))
        description = replace(self._description, layout=self._description.layout.select(wanted))
        decoder = Decoder(description)

        def load(run: Run, first: int, last: int) -> Loaded:
            part = run.records.slice(first, last)
            try:
                batch = pa.concat_batches(list(decoder.decode(part)))
            except BadRecord as bad:
                raise RecordError(str(bad).capitalize()) from None
            if description.layout.partition_by:
                folders = FolderColumns(description, [one.stretch.partition for one in run.starts])
                batch = folders.added_to(batch, run.piece_numbers()[first:last])
            given = pa.record_batch([part.payloads()], columns) if self._raw_name else batch
            return given, batch.select(self.keys.names)

        for locate, run in record_runs(task, reject):
            yield Chunk(len(run.records), locate, partial(load, run))


class ParquetReader(Reader):
    def __init__(self, files: ParquetFiles, keys: tuple[str, ...]) -> None:
        self._files, self.schema = files, files.schema
        require_known("key_columns", keys, files.schema.names)
        self.keys = files.layout(keys).schema

    def tasks(self, workers: int, task_bytes: int) -> list[list[Any]]:
        return self._files.tasks(workers, task_bytes)

    def chunks(self, task: list[Any], columns: list[str], reject: Reject) -> Iterator[Chunk]:
        layout = self._files.layout(list(dict.fromkeys(self.keys.names + columns)))

        def load(batch: pa.RecordBatch, first: int, last: int) -> Loaded:
            return batch[first:last], batch[first:last].select(self.keys.names)

        for group in task:
            row = group.first_row + 1
            for batch in self._files.batches(layout, [group], _PARQUET_BATCH_BYTES):
                locate = in_one_file(str(group.shard.location), range(row, row + len(batch)))
                yield Chunk(len(batch), locate, partial(load, batch))
                row += len(batch)
