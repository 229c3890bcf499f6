"""`write_tfrecord()`."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import fs
from tqdm import tqdm

from sparktfrecord.codec.batches import rebatch
from sparktfrecord.errors import ArgumentError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.progress import progress_bar
from sparktfrecord.sources.memory import as_batches
from sparktfrecord.tfrecord.compression import SUFFIXES, check_compression
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import Doubles, WriteId, write_options

_PROGRESS_STEP_BYTES = 64 << 20


def write_tfrecord(
    x: Any,
    path: PathLike,
    record_type: str = "Example",
    mode: str | None = None,
    *,
    compression: str | None = None,
    partition_by: str | Iterable[str] | None = None,
    max_records_per_file: int | None = None,
    doubles: Doubles = "check",
    vectors: str = "dense",
    unsigned: str = "check",
    write_id: WriteId | None = None,
    progress: bool | None = None,
    filesystem: Any = None,
) -> None:
    """Write a table as TFRecord files, with no Spark or Java.

    Args:
        x: An Arrow, pandas, Polars or DuckDB table, an Arrow stream or dataset, a dict of columns,
            or an iterable of such tables; or a list or generator of dicts, one for each row.
            A column can be a NumPy array of any rank, whose first axis is the rows.
        path: A folder for shards; or one file, if it ends in ".tfrecord" or ".tfrecord.gz".
        record_type: "Example", "SequenceExample", or "ByteArray" for one column of records
            that are already serialized.
        mode: What to do if `path` holds data: "error" (the default), "append", "overwrite"
            or "ignore"; or "overwrite_partitions" to replace only the partitions that `x` has.
        compression: "none", "gzip" or "zlib". The default is what a single file's name says,
            and none for a folder.
        partition_by: Columns that become `name=value` folders.
        max_records_per_file: Start a new shard after this many records.
        doubles: "check" rounds doubles and decimals to 32 bits, but refuses to overflow, to
            change whole numbers, or to blur a column that varies little. "round" accepts that.
            "exact" stores them as bytes. One value, or a dict by column.
        vectors: Store Spark ML vectors "dense", or "sparse" as indices and values.
        unsigned: "check" refuses an unsigned 64-bit integer past 2^63. "bits" stores it as the
            negative number with the same bits, which our readers undo.
        write_id: A name and a rising number, which make an append safe to repeat: it does nothing
            but warn if the folder has had that number, or a higher one, under that name.
        progress: Show a bar for a long write. By default, on a terminal only.
        filesystem: A pyarrow or fsspec file system that `path` is on.
    """
    target = Resolver().on(filesystem).one(path, for_writing=True)
    named_compression = _single_file_compression(target)
    if named_compression and compression and check_compression(compression) != named_compression:
        raise ArgumentError(
            f'The name {target.name} does not fit compression = "{compression}". '
            f'End it in "{SUFFIXES[check_compression(compression)]}".'
        )
    schema, batches, rows = as_batches(x)
    options = write_options(
        schema,
        record_type=record_type,
        mode=mode,
        compression=named_compression or compression,
        partition_by=partition_by,
        max_records_per_file=max_records_per_file,
        doubles=doubles,
        vectors=vectors,
        unsigned=unsigned,
        write_id=write_id,
    )
    write = Write(target, options, is_folder=not named_compression)
    if not write.is_wanted():
        return
    with write.transaction, progress_bar("Writing", "rows", rows, progress) as bar:
        write.publish_tasks([write.stage(_counted(batches, bar), task=0)])


def _single_file_compression(target: Location) -> str | None:
    for compression, suffix in SUFFIXES.items():
        if target.name.lower().endswith(suffix) and target.info().type != fs.FileType.Directory:
            return compression
    return None


def _counted(batches: Iterable[pa.RecordBatch], bar: tqdm) -> Iterator[pa.RecordBatch]:
    for batch in batches if bar.disable else rebatch(batches, _PROGRESS_STEP_BYTES):
        yield batch
        bar.update(batch.num_rows)
