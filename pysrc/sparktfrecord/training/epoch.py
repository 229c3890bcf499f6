"""One pass over a table's rows, as blocks that each hold a whole number of batches."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.batches import byte_size, exact_groups
from sparktfrecord.errors import RecordError
from sparktfrecord.files.splits import Split, threads_for
from sparktfrecord.sources.source import Source
from sparktfrecord.threads import Prefetch
from sparktfrecord.training.options import Options
from sparktfrecord.training.rows import Rows

_TASK_BYTES = 16 << 20
_RUN_BYTES = 4 << 20
# Each column of a batch costs about as much as moving this many bytes.
_COLUMN_BYTES = 8 << 10
_MAX_WIDE_BYTES = 32 << 20
_RUNS_AHEAD = 4
_MAX_READERS = 8
# Bucketing sorts this many batches at a time: enough to match lengths, few enough to vary.
_BATCHES_PER_SORT = 64


def worthwhile_bytes(source: Source, batch_bytes: int) -> int:
    """Raise a batch's size where there are many columns."""
    return max(batch_bytes, min(_MAX_WIDE_BYTES, _COLUMN_BYTES * len(source.schema)))


@dataclass
class Epoch:
    source: Source
    rows: Rows
    options: Options
    # None for the files' own order.
    random: np.random.Generator | None

    def blocks(self, size: int, block_rows: int) -> Generator[pa.Table, None, None]:
        """Yield up to `block_rows` at a time, in multiples of `size`, and last any left over."""
        if self.random is None and self.options.bucket_by is None:
            runs = self._in_order()
            groups = exact_groups(runs, block_rows) if size > 1 else ([run] for run in runs)
            windows: Any = (pa.Table.from_batches(group) for group in groups)
        else:
            batches = self._in_order() if self.random is None else self._mixed()
            windows = Prefetch(map(self._reordered, self._windows(batches)), 1)
        with closing(windows):
            for window in windows:
                whole = len(window) - len(window) % size
                bounds = sorted({*range(0, whole, block_rows), whole, len(window)})
                yield from (window[start:end] for start, end in itertools.pairwise(bounds))

    def _reordered(self, window: pa.Table) -> pa.Table:
        """All at once, since a column then stays in cache: three times as fast as by block."""
        column, size, random = self.options.bucket_by, self.options.batch_size, self.random
        order = np.arange(len(window)) if random is None else random.permutation(len(window))
        if column is not None:
            lengths = self.source.lengths(window, column)
            whole = order[: len(order) - len(order) % size]
            for start in range(0, len(whole), size * _BATCHES_PER_SORT):
                group = whole[start : start + size * _BATCHES_PER_SORT]
                group[:] = group[np.argsort(lengths[group], kind="stable")]
            if random is not None:
                random.shuffle(whole.reshape(-1, size))
        return window.take(order)

    def _windows(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        """Gather rows up to the shuffle's memory; all but the last window hold whole batches."""
        held: list[pa.RecordBatch] = []
        size = rows = 0
        for batch in batches:
            held.append(batch)
            size, rows = size + byte_size(batch), rows + batch.num_rows
            if size >= self.options.shuffle_bytes and rows >= self.options.batch_size:
                size, rows = 0, rows % self.options.batch_size
                yield _emptied_but_for(held, rows)
        if rows:
            yield _emptied_but_for(held, 0)

    def _wanted_tasks(self) -> list[tuple[list[Split], int, int]]:
        """Return each group of splits that has rows of ours, with the bounds of its rows."""
        tasks = self.source.tasks(1, _TASK_BYTES)
        counts = (sum(split.rows or 0 for split in task) for task in tasks)
        bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
        return [
            (task, start, end)
            for task, (start, end) in zip(tasks, bounds, strict=True)
            if self.rows.count_within(start, end)
        ]

    def _read(
        self, task: list[Split], start: int, end: int, batch_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        takes_all = self.rows.count_within(start, end) == end - start
        for batch in self.source.read(task, batch_bytes):
            first, start = start, start + batch.num_rows
            if start > end:
                break
            yield batch if takes_all else batch.filter(self.rows.mask(first, start))
            if start < end and not takes_all and not self.rows.count_within(start, end):
                return
        if start != end:
            raise RecordError("The files have changed since the dataset was made. Make it again.")

    def _in_order(self) -> Iterator[pa.RecordBatch]:
        waiting, run_bytes = deque(self._wanted_tasks()), worthwhile_bytes(self.source, _RUN_BYTES)
        most = min(_MAX_READERS, threads_for(self.source.splits).count)
        readers: deque[Prefetch[pa.RecordBatch]] = deque()
        try:
            while waiting or readers:
                while waiting and len(readers) < most:
                    readers.append(Prefetch(self._read(*waiting.popleft(), run_bytes), _RUNS_AHEAD))
                yield from readers[0]
                readers.popleft()
        finally:
            for reader in readers:
                reader.close()

    def _mixed(self) -> Iterator[pa.RecordBatch]:
        """Read many tasks by turns, each at a pace that spreads its rows over the same time."""
        assert self.random is not None
        tasks = self._wanted_tasks()
        waiting = [tasks[index] for index in self.random.permutation(len(tasks))]
        width = min(len(tasks), self.source.max_open_splits)
        batch_bytes = min(_RUN_BYTES, max(1 << 12, self.options.shuffle_bytes // (2 * width or 1)))
        # For each reader: when its next turn is due, and the time that one of its rows stands for.
        readers: dict[Prefetch[pa.RecordBatch], list[float]] = {}
        clock = 0.0
        try:
            while waiting or readers:
                while waiting and len(readers) < width:
                    task, start, end = waiting.pop()
                    pace = 1 / self.rows.count_within(start, end)
                    readers[Prefetch(self._read(task, start, end, batch_bytes), 1)] = [clock, pace]
                reader = min(readers, key=lambda one: readers[one][0])
                clock, pace = readers[reader]
                if (batch := next(reader, None)) is None:
                    del readers[reader]
                else:
                    readers[reader][0] += batch.num_rows * pace
                    yield batch
        finally:
            for reader in readers:
                reader.close()


def _emptied_but_for(held: list[pa.RecordBatch], rows: int) -> pa.Table:
    """Take out all but the last rows, leaving no name that would keep the others in memory."""
    table = pa.Table.from_batches(held)
    held[:] = table.slice(len(table) - rows).to_batches()
    return table.slice(0, len(table) - rows)
