"""Reading the row groups of one Parquet file, with checksums, in bounded memory."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparktfrecord.errors import RecordError, TFRecordError
from sparktfrecord.files.formats import PARQUET
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split
from sparktfrecord.files.versions import Version, unchanged
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.sources.pruning import Bounds
from sparktfrecord.tfrecord.compression import check_zstd
from sparktfrecord.tfrecord.side_files import require_format

_MAX_BATCH_ROWS = 1 << 15
_READ_BUFFER_BYTES = 1 << 18
# With many columns, a buffer for each would add up.
_ALL_BUFFERS_BYTES = 32 << 20


@contextlib.contextmanager
def open_parquet_file(
    location: Location, version: Version | None = None, is_small: bool = False
) -> Iterator["ParquetFile"]:
    """Name the file in any error while it is read. With `is_small`, take it in with one read."""
    try:
        with location.open() as file, unchanged(location, version) as check:
            yield ParquetFile(location, version, _opened(file, is_small), check)
    except TFRecordError:
        raise
    except (OSError, pa.ArrowException) as error:
        if "magic bytes" in str(error):
            require_format(location, PARQUET)
        reason = " ".join(str(error).split()).rstrip(".")
        raise RecordError(
            f"Cannot read {location} as Parquet: {reason}. Restore the file, or leave it out."
        ) from error


def is_checksum_failure(error: BaseException) -> bool:
    return isinstance(error, RecordError) and "checksum" in str(error.__cause__)


class ParquetFile:
    def __init__(
        self,
        location: Location,
        version: Version | None,
        parquet: pq.ParquetFile,
        check_unchanged: Callable[[], None],
    ) -> None:
        self.location, self._version, self._check_unchanged = location, version, check_unchanged
        self._parquet, self._metadata = parquet, parquet.metadata
        self.rows: int = self._metadata.num_rows
        # For each leaf column, the names that lead to it.
        self._paths: list[list[str]] = parquet.reader.column_paths
        self.columns = {path[0] for path in self._paths}

    @cached_property
    def schema(self) -> pa.Schema:
        """INT96 times are taken as instants, unless Arrow wrote them and recorded otherwise."""
        schema = self._parquet.schema_arrow
        is_from_arrow = b"ARROW:schema" in (self._metadata.metadata or {})
        if is_from_arrow or "timestamp" not in str(schema.types):
            return schema.remove_metadata()
        leaves = [
            leaf
            for leaf in map(self._parquet.schema.column, range(len(self._paths)))
            if leaf.physical_type == "INT96" or leaf.logical_type.type == "TIMESTAMP"
        ]

        def zoned(scalar: pa.DataType) -> pa.DataType:
            is_instant = pa.types.is_timestamp(scalar) and leaves.pop(0).physical_type == "INT96"
            return pa.timestamp("us", "UTC") if is_instant else scalar

        return pa.schema([field.with_type(map_scalars(field.type, zoned)) for field in schema])

    def row_groups(self, partition: dict[str, str | None]) -> list[Split]:
        """Return a split for each row group that has rows."""
        splits, first_row = [], 0
        for middle, _, group in self._groups:
            rows, size = group.num_rows, group.total_byte_size
            bounds = (middle, middle + 1, first_row, rows)
            splits.append(Split(self.location, *bounds, partition, self._version, None, size))
            first_row += rows
        return splits

    def columns_with_nulls(self) -> set[str]:
        """Return the top-level scalars that the footer shows to have a null."""
        return {
            path[0]
            for _, _, group in self._groups
            for position, path in enumerate(self._paths)
            if len(path) == 1 and getattr(group.column(position).statistics, "null_count", None)
        }

    def bounds(self, column: str) -> Bounds:
        """Return what the footer says of a column's values in each row group that has rows."""
        data_type, groups = self.schema.field(column).type, [one for _, _, one in self._groups]
        data_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
        leaf = self._paths.index([column]) if [column] in self._paths else None
        found = [None if leaf is None else group.column(leaf).statistics for group in groups]
        nulls = np.array([one.null_count if one and one.has_null_count else -1 for one in found])

        def ends(name: str) -> pa.Array:
            with contextlib.suppress(ValueError, OverflowError, pa.ArrowException):
                listed = [getattr(one, name) if one and one.has_min_max else None for one in found]
                return pa.array(listed, data_type, from_pandas=True)
            return pa.nulls(len(found), data_type)

        has_values = nulls != [group.num_rows for group in groups]
        return Bounds(
            ends("min"), ends("max"), has_values, nulls != 0, pa.types.is_floating(data_type)
        )

    def decoded_sizes(self, columns: Sequence[str]) -> list[int]:
        """Estimate the bytes of some columns in each row group that has rows."""
        wanted = set(columns)
        leaves = [at for at, path in enumerate(self._paths) if path[0] in wanted]
        return [
            sum(_decoded_size(one.column(leaf)) for leaf in leaves) for _, _, one in self._groups
        ]

    def read_whole(self, columns: Sequence[str]) -> pa.Table:
        """Return those of `columns` that are there as top-level scalars."""
        leaves = [self._paths.index([name]) for name in columns if [name] in self._paths]
        return self._parquet.reader.read_all(leaves, use_threads=False)

    def batches(
        self, splits: Sequence[Split], columns: Sequence[str], batch_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        """Yield the top-level `columns` of some splits, in that order."""
        wanted, by_middle = set(columns), self._groups_by_middle
        leaves = [at for at, path in enumerate(self._paths) if path[0] in wanted]
        for split in splits:
            first, last = (bisect_left(by_middle, (bound,)) for bound in (split.start, split.end))
            for _, index, group in by_middle[first:last]:
                size = sum(_decoded_size(group.column(leaf)) for leaf in leaves)
                rows = min(_MAX_BATCH_ROWS, max(1, group.num_rows * batch_bytes // max(1, size)))
                unread = group.num_rows
                for batch in self._parquet.reader.iter_batches(rows, [index], leaves, False):
                    self._check_unchanged()
                    unread -= batch.num_rows
                    yield batch.select(columns)
                if unread:
                    raise OSError("its pages and its footer disagree on the number of rows")

    @cached_property
    def _groups(self) -> list[tuple[int, int, pq.RowGroupMetaData]]:
        """The row groups that have rows.

        Each comes after the offset of its middle and its number.
        """
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [(_middle(one), index, one) for index, one in enumerate(groups) if one.num_rows]

    @cached_property
    def _groups_by_middle(self) -> list[tuple[int, int, pq.RowGroupMetaData]]:
        return sorted(self._groups)


def _opened(file: pa.NativeFile, is_small: bool) -> pq.ParquetFile:
    metadata = None if is_small else pq.read_metadata(file)
    share = _ALL_BUFFERS_BYTES // max(1, metadata.num_columns) if metadata else 0
    parquet = pq.ParquetFile(
        pa.BufferReader(file.read_buffer()) if is_small else file,
        metadata=metadata,
        buffer_size=min(_READ_BUFFER_BYTES, share),
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
    metadata = parquet.metadata
    if metadata.num_row_groups and metadata.row_group(0).column(0).compression == "ZSTD":
        check_zstd()
    return parquet


def _middle(group: pq.RowGroupMetaData) -> int:
    first, last = group.column(0), group.column(group.num_columns - 1)
    return int(first.data_page_offset + last.data_page_offset) // 2


def _decoded_size(chunk: pq.ColumnChunkMetaData) -> int:
    """Dictionary encoding hides how large values are, but for the longest in the statistics."""
    value_bytes = 4
    if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
        statistics = chunk.statistics
        has_longest = statistics is not None and statistics.has_min_max
        # Writers drop the statistics of values past 4 kB.
        value_bytes = 4 + len(statistics.max_raw) if has_longest else 4096
    return int(max(chunk.total_uncompressed_size, chunk.num_values * value_bytes))
