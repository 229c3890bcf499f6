"""Python's dicts as Arrow batches: a dict of columns, or a dict for each row."""

import datetime
import tempfile
from collections.abc import Iterator, Mapping, Set, Sized
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.arguments import quoted
from sparktfrecord.codec.buffers import validity
from sparktfrecord.codec.tensor_arrays import as_tensors, from_numpy, from_numpy_rows
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.schema.tensors import tensor_shape

_FIRST_ROWS, _MAX_ROWS, _BATCH_BYTES = 64, 1 << 14, 8 << 20


def column_to_arrow(name: str, values: Any, from_pandas: bool | None = None) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if getattr(values, "ndim", 1) > 1:
            return from_numpy(np.asarray(values))
        if _has_tensors(values):
            return _tensors_of_rows(name, values)
        array = pa.array(values, from_pandas=from_pandas)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise _no_one_type(name, error) from None
    # Arrow would cut the times off.
    is_python = isinstance(values, list | tuple) or getattr(values, "dtype", None) == "object"
    if is_python and pa.types.is_date(array.type):
        for value in values:
            if isinstance(value, datetime.datetime) and value == value:
                raise _no_one_type(name, "it holds both dates and times")
    return array


def _has_tensors(values: Any) -> bool:
    is_python = isinstance(values, list | tuple) or getattr(values, "dtype", None) == "object"
    first = next((one for one in values if one is not None), None) if is_python else None
    return getattr(first, "ndim", 1) > 1


def _tensors_of_rows(name: str, values: Any) -> pa.Array:
    rows = [None if one is None else np.asarray(one) for one in values]
    if len(kinds := {(one.shape[1:], one.dtype) for one in rows if one is not None}) > 1:
        shown = " and ".join(f"{dtype} {('n', *shape)}" for shape, dtype in list(kinds)[:2])
        raise SchemaError(
            f'Column "{name}" holds arrays that differ in more than their first size: '
            f"""{shown.replace("'", "")}. Pad and convert them to one shape and dtype."""
        )
    return from_numpy_rows(rows)


def _first_sizes(values: pa.Array | pa.ChunkedArray) -> set[int] | None:
    """Return the lengths of lists of tensors."""
    if not (pa.types.is_list(values.type) and tensor_shape(values.type)[0]):
        return None
    return set(pc.list_value_length(values).unique().drop_null().to_pylist())


def settled(values: pa.Array, sizes: set[int] | None = None) -> pa.Array:
    """Make tensors of lists of tensors, if those all have one length, here or in `sizes`."""
    sizes = _first_sizes(values) if sizes is None else sizes
    if not sizes or len(sizes) > 1 or 0 in sizes:
        return values
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    shape = [*sizes, *values.type.value_type.shape]
    return as_tensors(values.flatten().storage.flatten(), shape, len(values), validity(values))


def table_of_columns(columns: Mapping[Any, Any], is_whole: bool = True) -> pa.Table:
    for name, values in columns.items():
        if _is_single(values):
            raise ArgumentError(
                f'"{name}" is a single {type(values).__name__}, not a column. Give a list of '
                "values for each column, or for one row put the dict in a list."
            )
    arrays = [column_to_arrow(name, values) for name, values in columns.items()]
    if is_whole:
        pairs = zip(arrays, columns.values(), strict=True)
        arrays = [settled(array) if _has_tensors(given) else array for array, given in pairs]
    if len({len(array) for array in arrays}) > 1:
        raise ArgumentError(
            f"The columns {quoted(list(columns))} differ in length. For one row, put the dict "
            "in a list."
        )
    return pa.table(arrays, [str(name) for name in columns])


def is_row(item: Any) -> bool:
    """Whether the first item of a list or generator is one row, and not a table."""
    if not isinstance(item, Mapping):
        return False
    values = list(item.values())
    if (
        any(map(_is_single, values))
        or len({len(one) for one in values if isinstance(one, Sized)}) > 1
    ):
        return True
    if values and all(isinstance(one, list | tuple) for one in values):
        raise ArgumentError(
            f"The first dict of `x` has only lists of one length, under {quoted(list(item))}, so "
            "it could be one row or several. For rows, pass pyarrow.Table.from_pylist(x). For "
            "columns, wrap each dict in pyarrow.table()."
        )
    return False


def batches_of_rows(rows: Iterator[Any]) -> tuple[pa.Schema, Iterator[pa.RecordBatch], int]:
    """The last row may bring a new key or a wider type, so all wait in a temporary file."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (the batches close it)
    schema, sizes, count, step = pa.schema([]), [], 0, _FIRST_ROWS
    first_sizes: dict[str, set[int]] = {}
    while some := list(islice(rows, step)):
        table = _table_of_rows(some, count)
        try:
            schema = pa.unify_schemas([schema, table.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise SchemaError(
                f"The rows of `x` do not agree on a type: {error}. Convert the values to one type."
            ) from None
        for name, column in zip(table.column_names, table.columns, strict=True):
            first_sizes.setdefault(name, set()).update(_first_sizes(column) or ())
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        sizes.append((spool.write(sink.getvalue()), len(some)))
        count += len(some)
        step = min(_MAX_ROWS, max(1, len(some) * _BATCH_BYTES // max(1, table.nbytes)))

    def finished(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = map(settled, batch.columns, map(first_sizes.get, schema.names))
        return pa.record_batch(list(columns), schema.names)

    nothing = pa.record_batch([pa.nulls(0, one) for one in schema.types], schema=schema)
    return finished(nothing).schema, map(finished, _spooled(spool, sizes, schema)), count


def _table_of_rows(rows: list[Any], earlier: int) -> pa.Table:
    for number, row in enumerate(rows, earlier + 1):
        if not isinstance(row, Mapping):
            raise ArgumentError(f"Row {number} of `x` must be a dict, not {type(row).__name__}.")
    names = dict.fromkeys(name for row in rows for name in row)
    return table_of_columns({name: [row.get(name) for row in rows] for name in names}, False)


def _spooled(
    spool: IO[bytes], sizes: list[tuple[int, int]], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    with spool:
        spool.seek(0)
        for size, rows in sizes:
            table = pa.ipc.open_stream(spool.read(size)).read_all()
            stored = dict(zip(table.column_names, table.columns, strict=True))
            columns = [_widened(stored.get(field.name, pa.nulls(rows)), field) for field in schema]
            yield from pa.table(columns, schema=schema).to_batches()


def _widened(values: pa.Array, field: pa.Field) -> pa.Array:
    if values.type == field.type:  # Arrow crashes on casting lists of tensors to themselves.
        return values
    try:
        return (
            pa.nulls(len(values), field.type)
            if values.type == pa.null()
            else values.cast(field.type)
        )
    except pa.ArrowException as error:
        raise _no_one_type(field.name, error) from None


def _is_single(value: Any) -> bool:
    is_text = isinstance(value, str | bytes | bytearray | memoryview)
    has_no_axis = getattr(value, "ndim", 1) == 0
    return (
        is_text or has_no_axis or isinstance(value, Mapping | Set) or not hasattr(value, "__iter__")
    )


def _no_one_type(name: str, reason: object) -> SchemaError:
    return SchemaError(
        f'Column "{name}" has no one Arrow type: {reason}. Convert its values to one type.'
    )
