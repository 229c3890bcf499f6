"""Reading chosen rows from any source, whose splits can only be read from their start."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from sparktfrecord.files.splits import Split, threads_for
from sparktfrecord.sources.source import Source
from sparktfrecord.tfrecord.gathering import files_changed
from sparktfrecord.threads import Prefetch, Workers
from sparktfrecord.training.order import Draws, Window

# The memory that a row takes in a window, beside its values.
ROW_OVERHEAD_BYTES = 32

_TASK_BYTES = 16 << 20
_RUN_BYTES = 4 << 20
_RUNS_AHEAD = 4
_MAX_READERS = 8
_MAX_LANES = 64
_OPEN_SPLITS_BYTES = 512 << 20

Batches = Generator[pa.RecordBatch, None, None]


def in_order(source: Source, rows: np.ndarray | None = None) -> Batches:
    """Yield rows whose numbers rise, or all. Splits that have none of them are not read."""
    waiting: deque[tuple[list[Split], int, np.ndarray | None]] = deque()
    for task, (first, last) in _with_bounds(source.tasks(1, _TASK_BYTES)):
        own = None if rows is None else _within(rows, first, last)
        if own is None or len(own):
            waiting.append((task, first, own))
    run_bytes = source.worthwhile_bytes(_RUN_BYTES)
    most = min(_MAX_READERS, threads_for(source.splits).count)

    def read(task: list[Split], first: int, own: np.ndarray | None) -> Batches:
        with closing(_Cursor(source, task, first, run_bytes)) as cursor:
            yield from cursor.rows(np.arange(first, cursor.end) if own is None else own)

    readers: deque[Prefetch[pa.RecordBatch]] = deque()
    try:
        while waiting or readers:
            while waiting and len(readers) < most:
                readers.append(Prefetch(read(*waiting.popleft()), _RUNS_AHEAD))
            yield from readers[0]
            readers.popleft()
    finally:
        for reader in readers:
            reader.close()


class Streamed:
    """Shuffles by windows. The data is cut into lanes, and each window has a share of each."""

    def __init__(
        self, source: Source, marks: tuple[np.ndarray, np.ndarray], window_bytes: int
    ) -> None:
        """`marks` has row numbers, and the decoded bytes that come before each."""
        self._source, self._window_bytes = source, window_bytes
        self._marked_rows, self._marked_bytes = marks[0], marks[1] + marks[0] * ROW_OVERHEAD_BYTES
        self._window_count = max(1, -(-int(self._marked_bytes[-1]) // window_bytes))

    @cached_property
    def _units(self) -> list[tuple[list[Split], tuple[int, int]]]:
        """The splits that one cursor reads, with their rows. Small ones are read together."""
        least = min(_RUN_BYTES, self._marked_bytes[-1] / (4 * _MAX_LANES))
        splits = list(_with_bounds([split] for split in self._source.splits))
        groups: dict[int, list[Split]] = {}
        starts = self._bytes_before(np.array([first for _, (first, _) in splits]))
        for ((split,), _), start in zip(splits, starts, strict=True):
            groups.setdefault(int(start // max(1, least)), []).append(split)
        return [unit for unit in _with_bounds(groups.values()) if unit[1][0] < unit[1][1]]

    @cached_property
    def _lanes(self) -> int:
        unit_bytes = self._marked_bytes[-1] / max(1, len(self._units))
        open_bytes = min(2 * unit_bytes, self._source.open_split_bytes)
        return int(max(4, min(_MAX_LANES, _OPEN_SPLITS_BYTES // max(1, open_bytes))))

    def windows(self, draws: Draws | None) -> list[Window]:
        """With no draws, windows follow the files' order."""
        if self._window_count == 1:
            return [np.array([[0, self._marked_rows[-1]]])]
        bounds = np.array([rows for _, rows in self._units])
        lanes = np.array_split(bounds, min(len(bounds), self._lanes)) if draws else [bounds]
        windows: list[list[tuple[int, int]]] = [[] for _ in range(self._window_count)]
        for number, lane in enumerate(lanes):
            lane = lane[draws.of("lane", number).permutation(len(lane))] if draws else lane
            extents = self._bytes_before(lane)
            share, done = np.diff(extents).sum() / self._window_count, 0.0
            for (first, last), (start, end) in zip(lane.tolist(), extents.tolist(), strict=True):
                reached = range(int(done // share), int((done + end - start) // share) + 1)
                cuts = self._rows_at(start - done + share * np.array(reached[1:])).clip(first, last)
                for window, rows in zip(
                    reached, pairwise([first, *cuts.tolist(), last]), strict=True
                ):
                    windows[min(window, self._window_count - 1)].append(rows)
                done += end - start
        return [np.array(window, np.int64).reshape(-1, 2) for window in windows]

    def batches(self, windows: Iterable[np.ndarray], block_rows: int, block_bytes: int) -> Batches:
        """Yield each window's rows in the order given, and read the next window meanwhile."""
        with closing(Prefetch(self._tables(windows), 1)) as tables:
            for table in tables:
                yield from table.to_batches()

    def _tables(self, windows: Iterable[np.ndarray]) -> Iterator[pa.Table]:
        cursors: dict[int, _Cursor] = {}
        try:
            for rows in filter(len, windows):
                distinct, order = np.unique(rows, return_inverse=True)
                # All at once, since a column then stays in cache: three times as fast as by block.
                yield self._read(distinct, cursors).take(order)
        finally:
            for cursor in cursors.values():
                cursor.close()

    def _read(self, rows: np.ndarray, cursors: dict[int, "_Cursor"]) -> pa.Table:
        if self._window_count == 1:
            return pa.Table.from_batches(in_order(self._source, rows))
        firsts = np.array([first for _, (first, _) in self._units], rows.dtype)
        parts = dict(enumerate(np.split(rows, rows.searchsorted(firsts[1:]))))
        run_bytes = min(_RUN_BYTES, max(1 << 14, self._window_bytes // (2 * self._lanes)))
        for number in [number for number in cursors if not len(parts[number])]:
            cursors.pop(number).close()

        def read(number: int) -> list[pa.RecordBatch]:
            splits, (first, last) = self._units[number]
            if number not in cursors or cursors[number].position > parts[number][0]:
                cursors[number] = _Cursor(self._source, splits, first, run_bytes)
            batches = list(cursors[number].rows(parts[number]))
            if cursors[number].position == last:
                cursors.pop(number).close()
            return batches

        wanted = [number for number, part in parts.items() if len(part)]
        is_local = self._source.splits[0].location.is_local
        found = Workers(threads_for(self._source.splits).count if is_local else _MAX_READERS).map(
            read, wanted
        )
        return pa.Table.from_batches(batch for batches in found for batch in batches)

    def _bytes_before(self, rows: np.ndarray) -> np.ndarray:
        return np.interp(rows, self._marked_rows, self._marked_bytes)

    def _rows_at(self, sizes: np.ndarray) -> np.ndarray:
        return np.interp(sizes, self._marked_bytes, self._marked_rows).astype(np.int64)


class _Cursor:
    """Reads on through some splits, whose first row has the number `position`."""

    def __init__(self, source: Source, splits: list[Split], position: int, run_bytes: int) -> None:
        self._source, self._splits, self._run_bytes = source, splits, run_bytes
        self.position, self.end = position, position + sum(split.rows or 0 for split in splits)
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._rest: pa.RecordBatch | None = None

    def rows(self, wanted: np.ndarray) -> Iterator[pa.RecordBatch]:
        """`wanted` must rise, with no repeats, from `position` or later."""
        if not len(wanted):
            return
        if self._batches is None:
            while self.position + (self._splits[0].rows or 0) <= wanted[0]:
                self.position, self._splits = (
                    self.position + (self._splits[0].rows or 0),
                    self._splits[1:],
                )
            self._batches = self._source.read(self._splits, self._run_bytes)
        end = int(wanted[-1]) + 1
        while self.position < end:
            batch, self._rest = self._rest or next(self._batches, None), None
            if batch is None or self.position + len(batch) > self.end:
                raise files_changed()
            first, self.position = self.position, min(end, self.position + len(batch))
            if self.position - first < len(batch):
                batch, self._rest = batch[: self.position - first], batch[self.position - first :]
            if len(own := _within(wanted, first, self.position)):
                yield batch if len(own) == len(batch) else batch.take(own - own.dtype.type(first))
        # Reading to the end also runs the checks that come last.
        if self.position == self.end and any(map(len, self._batches)):
            raise files_changed()

    def close(self) -> None:
        getattr(self._batches, "close", lambda: None)()


def _within(rows: np.ndarray, first: int, last: int) -> np.ndarray:
    start, end = rows.searchsorted(np.array([first, last], rows.dtype))
    return rows[start:end]


def _with_bounds(groups: Iterable[list[Split]]) -> Sequence[tuple[list[Split], tuple[int, int]]]:
    listed = list(groups)
    counts = (sum(split.rows or 0 for split in group) for group in listed)
    return list(zip(listed, pairwise(accumulate(counts, initial=0)), strict=True))
