"""What the executors run for the tables of `scan_tables.py`."""

import uuid
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from sparktfrecord.codec.batches import filled
from sparktfrecord.codec.buffers import list_array
from sparktfrecord.files.splits import Split
from sparktfrecord.sources.source import BATCH_BYTES, Batches
from sparktfrecord.spark.jobs import after_task
from sparktfrecord.spark.rows import SparkRows
from sparktfrecord.tfrecord.gathering import files_changed

MAX_DEFLATE_RATIO = 1032
# Rows take at most this many times their records' bytes, but for tables that are mostly nulls.
_MAX_GROWTH = 8


def chunk_count(group: Sequence[Split]) -> int:
    """Return enough chunks for some splits' rows. One that stays empty costs next to nothing."""
    size = sum(one.size * (1 if one.is_size_known else MAX_DEFLATE_RATIO) for one in group)
    return 1 + size * _MAX_GROWTH // BATCH_BYTES


def read_chunks(
    rows: SparkRows,
    groups: list[list[Split]],
    nonce: uuid.UUID,
    calls: Iterator[tuple[pa.Array, ...]],
) -> Iterator[pa.Array]:
    """Yield an array of rows for each group and count of chunks left. The last has all the rest."""
    no_rows = pa.array([], pa.struct(rows.schema))
    chunks: Iterator[list[pa.RecordBatch]] | None = None
    for numbers, counts in calls:
        numbers, counts, done = numbers.to_numpy(), counts.to_numpy(), 0
        while done < len(numbers):
            chunks = chunks or filled(rows.read(groups[numbers[done]]), BATCH_BYTES)
            batches = next(chunks, []) if counts[done] else [one for own in chunks for one in own]
            step = 1 if batches else min(int(counts[done]) + 1, len(numbers) - done)
            items = pa.concat_batches(batches).to_struct_array() if batches else no_rows
            yield list_array(np.append(0, np.full(step, len(items))), items, None)
            done += step
            chunks = chunks if counts[done - 1] else None
    after_task()


@dataclass(eq=False)
class _Task:
    """What the functions for one table's columns share in one task: they decode together."""

    names: set[str] = field(default_factory=set)
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    columns: dict[str, pa.Array] = field(default_factory=dict)
    # The rows being read, the number of the next, and where they end.
    batches: Batches = field(default_factory=lambda: iter(()))
    rest: pa.RecordBatch | None = None
    position: int = 0
    end: int = 0

    def column(self, name: str, numbers: np.ndarray, shared: Any) -> pa.Array:
        if self.columns and name not in self.columns:
            self.names.add(name)
            self.columns, self.end = {}, 0
        if not self.columns or not np.array_equal(numbers, self.numbers):
            rises = (numbers[1:] > numbers[:-1]).all()
            distinct, order = (numbers, None) if rises else np.unique(numbers, return_inverse=True)
            batch = pa.concat_batches(list(self._rows(distinct, *shared.value)))
            batch = batch if order is None else batch.take(order)
            self.numbers, self.columns = (
                numbers,
                dict(zip(batch.schema.names, batch.columns, strict=True)),
            )
        return self.columns[name]

    def _rows(
        self, wanted: np.ndarray, rows: SparkRows, splits: list[Split], firsts: list[int]
    ) -> Batches:
        """A filter below the functions leaves gaps among the numbers."""
        while len(wanted):
            if not self.position <= wanted[0] < self.end:
                # Read on through as many of the wanted splits as follow each other.
                own = np.unique(np.searchsorted(firsts, wanted, "right") - 1)
                first, last = own[0], own[0] + np.count_nonzero(own - own[0] == np.arange(len(own)))
                self.batches, self.rest = (
                    rows.select(sorted(self.names)).read(splits[first:last]),
                    None,
                )
                self.position, self.end = firsts[first], firsts[last]
            batch = self.rest or next(self.batches, None)
            if batch is None or self.position + len(batch) > self.end:
                raise files_changed()
            count = int(wanted.searchsorted(self.position + len(batch)))
            places, wanted = wanted[:count] - self.position, wanted[count:]
            if count:
                yield batch[:count] if places[-1] == count - 1 else batch.take(places)
            used = len(batch) if len(wanted) else int(places[-1]) + 1
            self.rest, self.position = batch[used:], self.position + used
            # Reading to the end also runs the checks that come last.
            if self.position == self.end and any(map(len, self.batches)):
                raise files_changed()


_tasks: weakref.WeakValueDictionary[tuple[str, int], _Task] = weakref.WeakValueDictionary()


class ColumnReader:
    """Gives one column's values for rows' numbers."""

    __name__ = "read_tfrecord"

    def __init__(self, table: str, shared: Any, name: str) -> None:
        self._table, self._shared, self._name = table, shared, name

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker unpickles all the functions that Spark has kept, before it calls any."""
        vars(self).update(state)
        context = TaskContext.get()
        self._task = _tasks.setdefault(
            (self._table, context.taskAttemptId() if context else -1), _Task()
        )
        self._task.names.add(self._name)
        after_task()

    def __call__(self, numbers: pa.Array) -> pa.Array:
        return self._task.column(self._name, numbers.to_numpy(), self._shared)
