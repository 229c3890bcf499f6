"""Reading Parquet row groups in bounded memory."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

_BATCH_BYTES = 8 << 20
_MAX_BATCH_ROWS = 1 << 15
_READ_BUFFER_BYTES = 1 << 18
# With many columns, a buffer for each would add up.
_ALL_BUFFERS_BYTES = 32 << 20


def open_parquet(file: pa.NativeFile) -> pq.ParquetFile:
    metadata = pq.read_metadata(file)
    buffer_size = min(_READ_BUFFER_BYTES, _ALL_BUFFERS_BYTES // max(1, metadata.num_columns))
    return pq.ParquetFile(
        file,
        metadata=metadata,
        buffer_size=buffer_size,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )


def row_group_batches(
    parquet: pq.ParquetFile, index: int, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Yield the top-level `columns` of a row group, in that order."""
    wanted = set(columns)
    leaves = [at for at, path in enumerate(parquet.reader.column_paths) if path[0] in wanted]
    group = parquet.metadata.row_group(index)
    chunks = [group.column(at) for at in leaves]
    # Dictionary encoding hides how large values are, but for the longest in the statistics.
    size = sum(max(chunk.total_uncompressed_size, _decoded_size(chunk)) for chunk in chunks)
    rows = min(_MAX_BATCH_ROWS, max(1, group.num_rows * _BATCH_BYTES // max(1, size)))
    for batch in parquet.reader.iter_batches(rows, [index], leaves, use_threads=False):
        yield batch.select(columns)


def _decoded_size(chunk: pq.ColumnChunkMetaData) -> int:
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return int(4 * chunk.num_values)
    statistics = chunk.statistics
    if statistics is not None and statistics.has_min_max:
        return int(chunk.num_values * (4 + len(statistics.max_raw)))
    # Writers drop the statistics of values past 4 kB.
    return int(chunk.num_values * 4096)
