"""`read_tfrecord()`."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import count
from sparktfrecord.storage.batches import exact_batches, first_rows
from sparktfrecord.storage.dataset import Dataset, open_dataset, report_skipped
from sparktfrecord.storage.runs import Skipped, Stretch
from sparktfrecord.storage.stretches import divide_shards, stretches_of
from sparktfrecord.storage.table_reader import read_batches
from sparktfrecord.storage.uris import Paths
from sparktfrecord.storage.workers import Workers


def read_tfrecord(
    path: Paths,
    schema: Any = None,
    record_type: str | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    n_max: int | None = None,
    batch_size: int | None = None,
    on_error: str = "stop",
) -> pa.Table | pa.RecordBatchReader:
    """Read TFRecord files into Arrow, with no Spark, Java or TensorFlow.

    Args:
        path: A file, a folder or a glob, or several; local or a URI.
        schema: Column types, which skip inference: a DDL string, a dict, a Spark or Arrow
            schema, or a TensorFlow Metadata schema or its file.
        record_type: "Example", "SequenceExample", or "ByteArray" for the records as they are.
            By default the first two are told apart by their bytes.
        columns: The columns to read, in this order. Others are skipped, not built.
        n_max: Read at most this many rows.
        batch_size: Stream batches of this many rows instead of returning one table.
        on_error: "stop" at damage, or "skip" it and warn of how much was left out.

    Returns:
        A `pyarrow.Table`; with `batch_size`, a `pyarrow.RecordBatchReader`.
    """
    n_max = None if n_max is None else count("n_max", n_max, minimum=0)
    batch_size = None if batch_size is None else count("batch_size", batch_size)
    dataset = open_dataset(path, schema, record_type, columns, on_error)
    arrow_schema = dataset.description.layout.schema
    if batch_size is not None:
        batches = exact_batches(stream_batches(dataset, n_max), batch_size)
        return pa.RecordBatchReader.from_batches(arrow_schema, batches)
    batches = _all_batches(dataset) if n_max is None else stream_batches(dataset, n_max)
    return pa.Table.from_batches(batches, arrow_schema)


def stream_batches(dataset: Dataset, n_max: int | None = None) -> Iterator[pa.RecordBatch]:
    skipped = Skipped()
    stretches = (stretch for shard in dataset.shards for stretch in stretches_of(shard))
    batches = read_batches(
        dataset.description, stretches, skipped if dataset.skips_damage else None
    )
    yield from batches if n_max is None else first_rows(batches, n_max)
    report_skipped(skipped)


def _all_batches(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    def read(task: list[Stretch]) -> tuple[list[pa.RecordBatch], Skipped]:
        own = Skipped()
        batches = read_batches(dataset.description, task, own if dataset.skips_damage else None)
        return list(batches), own

    workers, skipped = Workers(dataset.shards), Skipped()
    tasks = divide_shards(dataset.shards, workers.count, workers.max_task_bytes)
    for batches, own in workers.map(read, tasks):
        skipped.add(own)
        yield from batches
    report_skipped(skipped)
