"""Streams the records of a file, or of a split of one, checking every checksum."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import allocate
from sparktfrecord.codec.kernels import frames
from sparktfrecord.codec.kernels.wire import HEADER_BYTES, SLACK_BYTES
from sparktfrecord.codec.records import Records
from sparktfrecord.errors import LimitError, RecordError, TFRecordError
from sparktfrecord.files.formats import TFRECORD
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Loss, Split
from sparktfrecord.files.versions import unchanged
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.tfrecord.compression import (
    NONE,
    BrokenStream,
    Readable,
    decompressing,
    detect,
    resumed,
)
from sparktfrecord.tfrecord.runs import Joiner, Place, Run, Skipped
from sparktfrecord.tfrecord.side_files import require_format
from sparktfrecord.threads import in_background

Opener = Callable[[], pa.NativeFile]

RUN_BYTES = 4 << 20
_SPLITS_AHEAD = 2
_RUN_RECORDS = 1 << 16
# A piece this many times smaller than a run is joined to its neighbours, up to so many.
_SMALL_SHARE, _MAX_PIECES = 16, 256
_BAD_LENGTH = "its length does not match its checksum"
_TOO_LARGE = f"it claims more than {MAX_RECORD_BYTES:,} bytes, the limit for a record"
_SKIP_REMEDY = 'Restore the file, or read what is sound with on_error = "skip" in read_tfrecord().'


def read_runs(
    splits: Iterable[Split], skipped: Skipped | None = None, run_bytes: int = RUN_BYTES
) -> Iterator[Run]:
    """Yield runs of records; each is overwritten by the next. Given `skipped`, pass over damage."""
    for found in _joined(_pieces(splits, run_bytes), run_bytes):
        if isinstance(found, Run):
            yield found
        elif skipped is not None:
            skipped.add(found)
        elif found.reason == _TOO_LARGE:
            raise LimitError(f"Cannot read {found.place}: {found.reason}. Write smaller records.")
        else:
            raise damage_error(found)


def damage_error(damage: Skipped) -> RecordError:
    place, remedy = damage.place, _SKIP_REMEDY
    if place and place.record == 0 and not place.split.loss:
        require_format(place.split.location, TFRECORD)
        remedy += " If it is not a TFRecord file, choose the others with a glob."
    return RecordError(f"Cannot read {place}: {damage.reason}. {remedy}")


def starts_with_record(location: Location) -> bool:
    first = next(_pieces([Split(location, 0, location.info().size)], RUN_BYTES), None)
    return not isinstance(first, Skipped)


def _joined(pieces: Iterator[Run | Skipped], run_bytes: int) -> Iterator[Run | Skipped]:
    small = Joiner()
    try:
        for piece in pieces:
            if (
                isinstance(piece, Run)
                and len(piece.records.framed_bytes) * _SMALL_SHARE < run_bytes
            ):
                small.add(piece)
                if len(small.content) > run_bytes or len(small.starts) == _MAX_PIECES:
                    yield from small.emptied()
            else:
                yield from small.emptied()
                yield piece
    except TFRecordError:
        # The records before the failure may be all that is wanted.
        yield from small.emptied()
        raise
    yield from small.emptied()


def _pieces(splits: Iterable[Split], run_bytes: int) -> Iterator[Run | Skipped]:
    offsets = allocate(_RUN_RECORDS + 1, np.int64)[: _RUN_RECORDS + 1]
    for split, opener in _with_openers(splits):
        pieces = _pieces_of(split, opener, run_bytes, offsets)
        yield from _with_loss(split, split.loss, pieces) if split.loss else pieces


def _with_openers(splits: Iterable[Split]) -> Iterator[tuple[Split, Opener]]:
    """Remote splits are fetched while those before them are read."""
    waiting: deque[tuple[Split, Opener]] = deque()
    for split in splits:
        opener = partial(split.location.open, span=(split.start, split.end))
        is_local = split.location.is_local
        waiting.append((split, opener if is_local else in_background(opener).result))
        while len(waiting) > (0 if is_local else _SPLITS_AHEAD):
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def _pieces_of(
    split: Split, opener: Opener, run_bytes: int, offsets: np.ndarray
) -> Iterator[Run | Skipped]:
    location = split.location
    with (
        location.explained("read"),
        opener() as file,
        unchanged(location, split.version) as check,
    ):
        compression = detect(file) if split.start == 0 else NONE
        file.seek(split.start)
        is_resumed = bool(split.unpacked_start)
        source = (
            resumed(file, split.unpacked_start or 0)
            if is_resumed
            else decompressing(file, compression)
        )
        for piece in _Scanner(source, split, is_resumed or compression != NONE, run_bytes).pieces(
            offsets
        ):
            # A change looks like damage, and is the better explanation.
            check(isinstance(piece, Skipped))
            yield piece


def _with_loss(
    split: Split, loss: Loss, pieces: Iterator[Run | Skipped]
) -> Iterator[Run | Skipped]:
    """Count as damage the records that a file has lost, even if those left are sound."""
    sound = damaged = 0
    for piece in () if loss.is_gone else pieces:
        if isinstance(piece, Run):
            sound += len(piece.records)
        else:
            damaged += piece.records
        yield piece
    lost = loss.written_records - sound - damaged
    if lost > 0 or not damaged:
        place = Place(split, sound + damaged, split.end, False)
        yield Skipped(max(1, lost), loss.missing_bytes, place, loss.reason)


class _Scanner:
    def __init__(self, source: Readable, split: Split, is_compressed: bool, run_bytes: int) -> None:
        self._source = source
        self._split = split
        self._is_compressed = is_compressed
        self._record = split.first_row
        # How much more the source has, where that is known.
        self._unread = None if is_compressed and split.unpacked_start is None else split.size
        self._data = allocate(min(run_bytes, self._unread or run_bytes), np.uint8)
        # The file offset of the buffer's start, and the bounds of its unused bytes.
        self._origin, self._start, self._end = split.unpacked_start or split.start, 0, 0
        self._stream_problem: str | None = None

    def pieces(self, offsets: np.ndarray) -> Iterator[Run | Skipped]:
        while True:
            count, status, frame_size = frames.scan_frames(
                self._data, self._start, self._end, MAX_RECORD_BYTES, offsets
            )
            if count:
                yield Run(Records(self._data, offsets[: count + 1]), [self._here()], [0, count])
                self._record += count
                self._start = int(offsets[count])
            if status == frames.NEEDS_DATA:
                if not self._fill(frame_size):
                    rest = self._end - self._start + (self._unread or 0)
                    if rest or self._stream_problem:
                        yield self._damage(
                            self._stream_problem or "the file is cut short there", rest
                        )
                    return
            elif status == frames.BAD_PAYLOAD:
                yield self._damage("its data does not match its checksum", frame_size)
                self._start += frame_size
            elif status in (frames.BAD_HEADER, frames.TOO_LARGE):
                yield self._damage(_BAD_LENGTH if status == frames.BAD_HEADER else _TOO_LARGE, 0)
                yield Skipped(bytes=self._seek_header())

    def _fill(self, needed: int) -> bool:
        """Read until `needed` bytes are at hand. Return False if the source ends first."""
        held = self._end - self._start
        if self._unread is not None and held + self._unread < needed:
            return False
        self._data[:held] = self._data[self._start : self._end]
        self._origin, self._start, self._end = self._origin + self._start, 0, held
        while not self._stream_problem and self._unread != 0:
            room = len(self._data) - SLACK_BYTES - self._end
            if room == 0:
                if self._end >= needed:
                    break
                # Doubling follows the bytes that arrive, not the size that a header claims.
                grown = allocate(min(2 * self._end, needed), np.uint8)
                grown[: self._end] = self._data[: self._end]
                self._data = grown
                continue
            target = self._data[self._end : self._end + min(room, self._unread or room)]
            try:
                size = self._source.readinto(target.data)
            except BrokenStream as problem:
                self._stream_problem = str(problem)
                break
            if size == 0:
                break
            self._end += size
            if self._unread is not None:
                self._unread -= size
        return self._end >= needed

    def _seek_header(self) -> int:
        """Return how many bytes were passed over."""
        damage_start = self._origin + self._start
        self._start += 1
        while (found := frames.find_header(self._data, self._start, self._end)) < 0:
            self._start = max(self._start, self._end - HEADER_BYTES + 1)
            if self._is_compressed and self._origin + self._start - damage_start > MAX_RECORD_BYTES:
                raise LimitError(
                    f"Cannot read {self._split.location}: over {MAX_RECORD_BYTES:,} bytes "
                    "in a row hold no record once unpacked. Restore the file, or leave it out."
                )
            if not self._fill(HEADER_BYTES):
                found = self._end
                break
        self._start = found
        return self._origin + found - damage_start

    def _here(self) -> Place:
        return Place(self._split, self._record, self._origin + self._start, self._is_compressed)

    def _damage(self, reason: str, size: int) -> Skipped:
        damage = Skipped(1, size, self._here(), reason)
        self._record += 1
        return damage
