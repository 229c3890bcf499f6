"""`read_tfrecord()`."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import count
from sparktfrecord.codec.batches import exact_batches
from sparktfrecord.files.splits import threads_for
from sparktfrecord.files.uris import Paths
from sparktfrecord.sources.opening import Reading, open_files
from sparktfrecord.sources.presentation import Presentation
from sparktfrecord.sources.source import Batches


def read_tfrecord(
    path: Paths,
    schema: Any = None,
    record_type: str | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    filter: Any = None,
    split: str | Iterable[str] | None = None,
    decode: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
    n_max: int | None = None,
    batch_size: int | None = None,
    on_error: str = "stop",
    filesystem: Any = None,
) -> pa.Table | pa.RecordBatchReader:
    """Read TFRecord files into Arrow, with no Spark, Java or TensorFlow.

    Args:
        path: A file, a folder or a glob, or several; local or a URI.
        schema: Column types, which skip inference: a DDL string, a dict, a Spark or Arrow
            schema, or a TensorFlow Metadata schema or its file.
        record_type: "Example", "SequenceExample", or "ByteArray" for the records as they are.
            By default the first two are told apart by their bytes.
        columns: The columns to read, in this order. Others are skipped, not built.
        filter: Keep the rows for which this is true: a Spark SQL condition, or a pyarrow
            expression. Partitions and shards that cannot match are not opened.
        split: For a folder with several, such as "train" and "test": the one to read, or a list.
            "all" reads every one, and adds a `split` column.
        decode: By column, what its bytes hold: a dtype such as "float16" for a raw array, "tensor"
            for `tf.io.serialize_tensor`, or "image" for JPEG and PNG.
        shapes: By column, the shape of each row's values. The first size can be None. Images are
            resized to a height and a width.
        n_max: Read at most this many rows.
        batch_size: Stream batches of this many rows instead of returning one table.
        on_error: "stop" at damage, or "skip" it and warn of how much was left out.
        filesystem: A pyarrow or fsspec file system that `path` is on.

    Returns:
        A `pyarrow.Table`; with `batch_size`, a `pyarrow.RecordBatchReader`.
    """
    n_max = None if n_max is None else count("n_max", n_max, minimum=0)
    batch_size = None if batch_size is None else count("batch_size", batch_size)
    source = open_files(
        path, Reading(schema, record_type, columns, on_error, filter, split, filesystem=filesystem)
    )
    shown = Presentation(source, decode, shapes)

    def streamed() -> Batches:
        with source.naming_records():
            yield from shown.of(source.stream(n_max))

    if batch_size is not None:
        return pa.RecordBatchReader.from_batches(
            shown.schema, exact_batches(streamed(), batch_size)
        )
    if n_max is not None:
        return pa.Table.from_batches(streamed(), shown.schema)
    workers = threads_for(source.splits)
    with source.naming_records():
        parts = source.map_tasks(lambda own: list(shown.of(own)), workers, workers.max_task_bytes)
    return pa.Table.from_batches(chain.from_iterable(parts), shown.schema)
