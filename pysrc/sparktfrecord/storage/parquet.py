"""Reading Parquet row groups in bounded memory."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from sparktfrecord.schema.types import map_scalars
from sparktfrecord.storage.compression import check_zstd

_BATCH_BYTES = 8 << 20
_MAX_BATCH_ROWS = 1 << 15
_READ_BUFFER_BYTES = 1 << 18
# With many columns, a buffer for each would add up.
_ALL_BUFFERS_BYTES = 32 << 20


def open_parquet(file: pa.NativeFile, is_small: bool = False) -> pq.ParquetFile:
    """Open a file for streaming, or with `is_small` take it in with one read."""
    source = pa.BufferReader(file.read_buffer()) if is_small else file
    metadata = None if is_small else pq.read_metadata(file)
    share = _ALL_BUFFERS_BYTES // max(1, metadata.num_columns) if metadata else 0
    parquet = pq.ParquetFile(
        source,
        metadata=metadata,
        buffer_size=min(_READ_BUFFER_BYTES, share),
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
    _check_codec(parquet.metadata)
    return parquet


def stored_schema(parquet: pq.ParquetFile) -> pa.Schema:
    """Return a file's schema. INT96 times are instants, unless Arrow wrote them and said not."""
    schema = parquet.schema_arrow.remove_metadata()
    is_from_arrow = b"ARROW:schema" in (parquet.metadata.metadata or {})
    if is_from_arrow or "timestamp" not in str(schema.types):
        return schema
    leaves = [
        leaf
        for leaf in map(parquet.schema.column, range(parquet.metadata.num_columns))
        if leaf.physical_type == "INT96" or leaf.logical_type.type == "TIMESTAMP"
    ]

    def zoned(scalar: pa.DataType) -> pa.DataType:
        is_instant = pa.types.is_timestamp(scalar) and leaves.pop(0).physical_type == "INT96"
        return pa.timestamp("us", "UTC") if is_instant else scalar

    return pa.schema([field.with_type(map_scalars(field.type, zoned)) for field in schema])


def _check_codec(metadata: pq.FileMetaData) -> None:
    if metadata.num_row_groups and metadata.row_group(0).column(0).compression == "ZSTD":
        check_zstd()


def row_group_batches(
    parquet: pq.ParquetFile, index: int, columns: Sequence[str], batch_bytes: int = _BATCH_BYTES
) -> Iterator[pa.RecordBatch]:
    """Yield the top-level `columns` of a row group, in that order."""
    wanted = set(columns)
    leaves = [at for at, path in enumerate(parquet.reader.column_paths) if path[0] in wanted]
    group = parquet.metadata.row_group(index)
    chunks = [group.column(at) for at in leaves]
    # Dictionary encoding hides how large values are, but for the longest in the statistics.
    size = sum(max(chunk.total_uncompressed_size, _decoded_size(chunk)) for chunk in chunks)
    rows = min(_MAX_BATCH_ROWS, max(1, group.num_rows * batch_bytes // max(1, size)))
    unread = group.num_rows
    for batch in parquet.reader.iter_batches(rows, [index], leaves, use_threads=False):
        unread -= batch.num_rows
        yield batch.select(columns)
    if unread:
        raise OSError("its pages and its footer disagree on the number of rows")


def _decoded_size(chunk: pq.ColumnChunkMetaData) -> int:
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return int(4 * chunk.num_values)
    statistics = chunk.statistics
    if statistics is not None and statistics.has_min_max:
        return int(chunk.num_values * (4 + len(statistics.max_raw)))
    # Writers drop the statistics of values past 4 kB.
    return int(chunk.num_values * 4096)
