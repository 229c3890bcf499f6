"""Any table that Arrow understands, as a stream of batches."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.sources.dicts import (
    batches_of_rows,
    column_to_arrow,
    is_row,
    settled,
    table_of_columns,
)

_PANDAS_ROWS_AT_ONCE = 1 << 17


def as_batches(table: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch], int | None]:
    """Return a table's schema, its batches, and its number of rows if that is known."""
    if _is_instance(table, "pandas", "DataFrame"):
        return *_pandas_batches(table), len(table)
    if _is_instance(table, "pyspark.sql", "DataFrame"):
        raise ArgumentError("`x` is a Spark table. Use spark_write_tfrecord().")
    if _is_instance(table, "polars", "LazyFrame"):
        schema = table.head(0).collect().to_arrow().schema
        parts = (part.to_arrow() for part in table.collect_batches())
        return schema, _chained(schema, parts), None
    if isinstance(table, Mapping):
        table = table_of_columns(table)
    if _is_instance(table, "pyarrow.dataset", "Dataset"):
        table = table.scanner(batch_readahead=1, fragment_readahead=1)
    if _is_instance(table, "pyarrow.dataset", "Scanner"):
        table = table.to_reader()
    if isinstance(table, pa.Table):
        return table.schema, iter(table.to_batches()), table.num_rows
    if isinstance(table, pa.RecordBatchReader):
        return table.schema, iter(table), None
    if hasattr(table, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(table)
        # Asking a DuckDB relation for its length runs a query, which ends the stream.
        has_length = hasattr(table, "__len__") and not _is_instance(
            table, "duckdb", "DuckDBPyRelation"
        )
        return reader.schema, iter(reader), len(table) if has_length else None
    if isinstance(table, Iterable) and not isinstance(table, str | bytes):
        rest = iter(table)
        if (first := next(rest, None)) is not None:
            if is_row(first):
                return batches_of_rows(itertools.chain([first], rest))
            schema, head, _ = as_batches(first)
            return schema, itertools.chain(head, _chained(schema, rest)), None
    raise ArgumentError(
        "`x` must be an Arrow, pandas or Polars table, a dict of columns, one or more of "
        f"those in turn, or dicts of one row each, not {type(table).__name__}."
    )


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Check a type without importing its library."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _chained(schema: pa.Schema, parts: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    for part in parts:
        part_schema, batches, _ = as_batches(part)
        if (part_schema.names, part_schema.types) != (schema.names, schema.types):
            own, expected = (
                ", ".join(f"{f.name} {f.type}" for f in s) for s in (part_schema, schema)
            )
            raise SchemaError(
                f"A part of `x` has the columns ({own}), but the first has ({expected}). "
                "Give every part the same columns and types."
            )
        yield from batches


def _pandas_batches(frame: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Convert a slice at a time. An index is kept only if it has a name."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    columns = [frame.iloc[:, position] for position in range(len(names))]
    # Python objects show their common type only when all of them have been seen.
    whole = {
        position: settled(column_to_arrow(name, column, from_pandas=True))
        for position, (name, column) in enumerate(zip(names, columns, strict=True))
        if column.dtype == object
    }

    def rows(start: int, stop: int) -> pa.Table:
        arrays = [
            whole[at][start:stop]
            if at in whole
            else column_to_arrow(names[at], column.iloc[start:stop], from_pandas=True)
            for at, column in enumerate(columns)
        ]
        return pa.Table.from_arrays(arrays, names=names)

    starts = range(0, len(frame), _PANDAS_ROWS_AT_ONCE)
    parts = (rows(start, start + _PANDAS_ROWS_AT_ONCE) for start in starts)
    return rows(0, 0).schema, (batch for part in parts for batch in part.to_batches())
