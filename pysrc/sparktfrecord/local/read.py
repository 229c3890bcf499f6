"""`read_tfrecord()`."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import count
from sparktfrecord.codec.batches import exact_batches
from sparktfrecord.files.splits import threads_for
from sparktfrecord.files.uris import Paths
from sparktfrecord.sources.tfrecord import open_tfrecord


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
    source = open_tfrecord(path, schema, record_type, columns, on_error)
    if batch_size is not None:
        batches = exact_batches(source.stream(n_max), batch_size)
        return pa.RecordBatchReader.from_batches(source.schema, batches)
    if n_max is not None:
        return pa.Table.from_batches(source.stream(n_max), source.schema)
    workers = threads_for(source.splits)
    parts: list[list[pa.RecordBatch]] = source.map_tasks(list, workers, workers.max_task_bytes)
    return pa.Table.from_batches(chain.from_iterable(parts), source.schema)
