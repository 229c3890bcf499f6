"""Input that has columns: Examples in TFRecord files, and Parquet."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import require_known
from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.codec.records import BadRecord, Records
from sparktfrecord.errors import RecordError
from sparktfrecord.predict.inputs import Chunk, Loaded, Reader, Reject
from sparktfrecord.storage.dataset import Dataset
from sparktfrecord.storage.parquet_files import ParquetFiles
from sparktfrecord.storage.record_reader import Skipped, Stretch, read_runs
from sparktfrecord.storage.stretches import divide, divide_shards
from sparktfrecord.storage.table_reader import with_partition_columns

_PARQUET_BATCH_BYTES = 4 << 20


class _Rejections(Skipped):
    def __init__(self, source: str, reject: Reject) -> None:
        super().__init__()
        self._report = partial(reject, source)

    def add(self, other: Skipped) -> None:
        self._report(other.number, f"{other.place}: {other.reason}.")


def record_runs(stretch: Stretch, reject: Reject) -> Iterator[tuple[str, range, Records]]:
    source = str(stretch.location)
    for run in read_runs(stretch, _Rejections(source, reject)):
        first = run.first_record + 1
        yield source, range(first, first + len(run.records)), run.records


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

        def load(records: Records, stretch: Stretch, first: int, last: int) -> Loaded:
            part = records.slice(first, last)
            try:
                decoded = with_partition_columns(
                    decoder.decode(part), description, stretch.partition
                )
                batch = pa.concat_batches(list(decoded))
            except BadRecord as bad:
                raise RecordError(str(bad).capitalize()) from None
            given = pa.record_batch([part.payloads()], columns) if self._raw_name else batch
            return given, batch.select(self.keys.names)

        for stretch in task:
            for source, positions, records in record_runs(stretch, reject):
                yield Chunk(source, positions, partial(load, records, stretch))


class ParquetReader(Reader):
    def __init__(self, files: ParquetFiles, keys: tuple[str, ...]) -> None:
        self._files, self.schema = files, files.schema
        require_known("key_columns", keys, files.schema.names)
        self.keys = files.layout(keys).schema

    def tasks(self, workers: int, task_bytes: int) -> list[list[Any]]:
        return divide(self._files.groups, lambda group: group.bytes, workers, task_bytes)

    def chunks(self, task: list[Any], columns: list[str], reject: Reject) -> Iterator[Chunk]:
        layout = self._files.layout(list(dict.fromkeys(self.keys.names + columns)))

        def load(batch: pa.RecordBatch, first: int, last: int) -> Loaded:
            return batch[first:last], batch[first:last].select(self.keys.names)

        for group in task:
            row = group.first_row + 1
            for batch in self._files.batches(layout, [group], _PARQUET_BATCH_BYTES):
                yield Chunk(
                    str(group.shard.location), range(row, row + len(batch)), partial(load, batch)
                )
                row += len(batch)
