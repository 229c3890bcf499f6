"""Cutting and joining Arrow batches to a size that is quick and bounded in memory."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import without_views

_MAX_ROWS = 1 << 16
_VIEW_ROW_BYTES = 1 << 16
# A batch costs more in calls than in copying below this size, or this size for each column.
_SMALL_BYTES, _SMALL_COLUMN_BYTES = 1 << 18, 1 << 15


def rebatch(batches: Iterable[pa.RecordBatch], target_bytes: int) -> Iterator[pa.RecordBatch]:
    """Yield the same rows in batches of about `target_bytes` at most, and none tiny."""
    small: list[pa.RecordBatch] = []
    small_bytes = small_rows = 0
    for batch in batches:
        size, rows = byte_size(batch), batch.num_rows
        small_below = max(_SMALL_BYTES, _SMALL_COLUMN_BYTES * batch.num_columns)
        is_small = size < min(small_below, target_bytes / 4) and rows < _MAX_ROWS / 4
        if small and (not is_small or small_bytes > target_bytes or small_rows > _MAX_ROWS):
            yield from joined(small)
            small, small_bytes, small_rows = [], 0, 0
        if not is_small:
            step = min(_MAX_ROWS, -(-rows // max(1, round(size / target_bytes))) or 1)
            yield from (batch.slice(start, step) for start in range(0, rows, step))
        elif rows:
            small.append(batch)
            small_bytes, small_rows = small_bytes + size, small_rows + rows
    yield from joined(small)


def filled(batches: Iterable[pa.RecordBatch], target_bytes: int) -> Iterator[list[pa.RecordBatch]]:
    """Group batches until each group holds `target_bytes`."""
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        group.append(batch)
        size += byte_size(batch)
        if size >= target_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group


def byte_size(batch: pa.RecordBatch) -> int:
    try:
        return int(batch.nbytes)
    except pa.ArrowTypeError:  # Arrow cannot measure views, and their buffers may be shared.
        return int(min(batch.get_total_buffer_size(), batch.num_rows * _VIEW_ROW_BYTES))


def joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(batches)] if len(batches) > 1 else batches
    except pa.ArrowException:  # Arrow cannot join every type, such as dictionaries with nulls.
        return batches


def take_rows(batch: pa.RecordBatch, order: np.ndarray) -> pa.RecordBatch:
    columns = [without_views(column).take(order) for column in batch.columns]
    return pa.record_batch(columns, names=batch.schema.names)


def first_rows(batches: Iterator[pa.RecordBatch], rows: int | None) -> Iterator[pa.RecordBatch]:
    """Yield the first rows, and ask for no batch past them. None stands for all."""
    rows = sys.maxsize if rows is None else rows
    while rows > 0 and (batch := next(batches, None)) is not None:
        yield batch if len(batch) <= rows else batch.slice(0, rows)
        rows -= batch.num_rows


def exact_batches(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Yield batches of exactly `rows` rows, and then the rest."""
    return (batch for group in exact_groups(batches, rows) for batch in joined(group))


def exact_groups(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[list[pa.RecordBatch]]:
    """Group rows as `exact_batches` does, but leave each group in its pieces."""
    pieces: list[pa.RecordBatch] = []
    held = 0
    for batch in batches:
        while held + batch.num_rows >= rows:
            yield [*pieces, batch.slice(0, rows - held)]
            batch, pieces, held = batch.slice(rows - held), [], 0
        if batch.num_rows:
            pieces.append(batch)
            held += batch.num_rows
    if pieces:
        yield pieces
