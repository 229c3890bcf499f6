"""Reading chosen rows from TFRecord shards by their index, and choosing how a source is read."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.codec.kernels.wire import SLACK_BYTES
from sparktfrecord.codec.records import BadRecord, Records
from sparktfrecord.files.partitions import FolderColumns
from sparktfrecord.sources.filtered import MaskedSource
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.tfrecord import TFRecordSource
from sparktfrecord.tfrecord.compression import NONE
from sparktfrecord.tfrecord.gathering import Gatherer, completed_indexes, stored_indexes
from sparktfrecord.tfrecord.index import MIN_INDEXED_BYTES
from sparktfrecord.tfrecord.shards import compressions
from sparktfrecord.threads import MAX_CONVERTING_THREADS, Prefetch, prefetched_map
from sparktfrecord.training.order import Draws, Window
from sparktfrecord.training.streamed import ROW_OVERHEAD_BYTES, Batches, Streamed

# Where single records are slow to reach, a window has this many blocks from all over the data.
_BLOCKS_IN_WINDOW, _REMOTE_BLOCKS_IN_WINDOW = 256, 32
_MARK_BYTES = 1 << 16
_MAX_GATHERED_ROWS = 1 << 20

# The numbers of some rows, and a function that gives their records.
Piece = tuple[np.ndarray, Callable[[], Records]]


def reader_for(source: Source, window_bytes: int) -> "Reader":
    if isinstance(source, MaskedSource) and source.rows:
        inner = reader_for(source.reading, window_bytes)
        if isinstance(inner, Indexed):
            return Masked(inner, source.inner_rows())
    if not isinstance(source, TFRecordSource) or not source.rows or source.skips_damage:
        return Streamed(source, source.size_marks(), window_bytes)
    shards, marks = source.shards, source.size_marks()
    stored, is_plain = stored_indexes(shards), set(compressions(shards)) == {NONE}
    unindexed = [shard for shard, index in zip(shards, stored, strict=True) if index is None]
    fits = marks[1][-1] + marks[0][-1] * ROW_OVERHEAD_BYTES <= window_bytes
    is_dear = any(not one.location.is_local and one.size >= MIN_INDEXED_BYTES for one in unindexed)
    if is_plain and (is_dear or (fits and unindexed)):
        return Streamed(source, marks, window_bytes)
    gatherer = Gatherer(shards, completed_indexes(shards, stored))
    if gatherer.can_seek:
        return Indexed(source, gatherer, window_bytes)
    offsets = gatherer.offsets
    rows = np.unique(
        offsets.searchsorted(np.append(np.arange(0, offsets[-1], _MARK_BYTES), offsets[-1]))
    )
    # The row before each mark too, since that one may be the large one.
    rows = np.union1d(rows, (rows - 1).clip(0))
    return Streamed(source, (rows, offsets[rows]), window_bytes)


class Indexed:
    def __init__(self, source: TFRecordSource, gatherer: Gatherer, window_bytes: int) -> None:
        self._source, self._gatherer, self._window_bytes = source, gatherer, window_bytes
        self._is_direct = gatherer.is_local and gatherer.is_plain

    def windows(self, draws: Draws | None) -> list[Window]:
        """Plain local shards are one window. Otherwise neighbouring blocks go to different ones."""
        offsets = self._gatherer.offsets
        rows, count = len(offsets) - 1, -(-int(offsets[-1]) // self._window_bytes)
        if self._is_direct or count == 1:
            return [np.array([[0, rows]])]
        each = _BLOCKS_IN_WINDOW if self._gatherer.is_local else _REMOTE_BLOCKS_IN_WINDOW
        cuts = offsets.searchsorted(np.arange(count * each + 1) * (offsets[-1] / (count * each)))
        cuts[-1] = rows
        blocks = np.stack([cuts[:-1], cuts[1:]], 1)
        if draws is None:
            return list(blocks.reshape(count, each, 2))
        groups = enumerate(blocks.reshape(each, count, 2))
        return list(
            np.stack([one[draws.of("blocks", at).permutation(count)] for at, one in groups], 1)
        )

    def batches(self, windows: Iterable[np.ndarray], block_rows: int, block_bytes: int) -> Batches:
        """Yield each window's rows in the order given."""
        description, local = self._source.description, threading.local()
        folders = FolderColumns(description, [shard.partition for shard in self._source.shards])

        def decode(piece: Piece) -> list[pa.RecordBatch]:
            rows, records = piece[0], piece[1]()
            self._gatherer.check(records, rows)
            local.decoder = getattr(local, "decoder", None) or Decoder(description)
            try:
                batches = list(local.decoder.decode(records))
            except BadRecord as bad:
                place = self._gatherer.place(int(rows[bad.index]))
                raise bad.error_type(f"Cannot read {place}: {bad}") from None
            if not description.layout.partition_by:
                return batches
            files = np.split(self._gatherer.shard_numbers(rows), np.cumsum(list(map(len, batches))))
            return list(map(folders.added_to, batches, files))

        def pieces() -> Generator[Piece, None, None]:
            if self._gatherer.can_stay_mapped:
                # Each piece is then gathered where it is decoded, and stays in the cache between.
                gather = self._gatherer.mapped()
                for window in windows:
                    for rows in self._parts(window, block_rows, 2 * block_bytes, block_rows):
                        yield rows, partial(gather, rows)
                return
            with closing(Prefetch(self._gathered(windows, block_rows), 1)) as gathered:
                for window, records in gathered:
                    first = 0
                    for rows in self._parts(window, block_rows, 2 * block_bytes, block_rows):
                        yield rows, partial(_part_of, records, first, first := first + len(rows))

        threads = min(MAX_CONVERTING_THREADS, pa.cpu_count())
        with closing(prefetched_map(decode, pieces(), threads)) as decoded:
            for batches in decoded:
                yield from batches

    def _gathered(
        self, windows: Iterable[np.ndarray], block_rows: int
    ) -> Iterator[tuple[np.ndarray, Records]]:
        # A window of blocks is read whole, unless sampling has repeated much of it.
        most = self._window_bytes * (1 if self._is_direct else 2)
        for window in windows:
            for rows in self._parts(window, _MAX_GATHERED_ROWS, most, block_rows):
                yield rows, self._gatherer.gather(rows)

    def _parts(
        self, rows: np.ndarray, most_rows: int, most_bytes: int, unit: int
    ) -> Iterator[np.ndarray]:
        """Cut rows into parts of at least one, and where they can be of whole units."""
        while len(rows):
            ends = np.cumsum(self._gatherer.sizes(rows[:most_rows]))
            count = max(1, int(ends.searchsorted(most_bytes, "right")))
            count -= count % unit if unit < count < len(rows) else 0
            yield rows[:count]
            rows = rows[count:]


@dataclass(frozen=True)
class Masked:
    """Reads by index the rows that a filter has left."""

    reader: Indexed
    # The number that each has among all rows.
    rows: np.ndarray

    def windows(self, draws: Draws | None) -> list[Window]:
        return [self.rows.searchsorted(window) for window in self.reader.windows(draws)]

    def batches(self, windows: Iterable[np.ndarray], block_rows: int, block_bytes: int) -> Batches:
        return self.reader.batches((self.rows[one] for one in windows), block_rows, block_bytes)


Reader = Indexed | Masked | Streamed


def _part_of(records: Records, first: int, last: int) -> Records:
    """Give some records only their own bytes, since the parser's scratch grows with those."""
    offsets = records.offsets[first : last + 1]
    return Records(records.data[offsets[0] : offsets[-1] + SLACK_BYTES], offsets - offsets[0])
