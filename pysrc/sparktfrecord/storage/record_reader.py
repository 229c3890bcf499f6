"""Streams the records of a file, or of a stretch of one, checking every checksum."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from sparktfrecord.codec.buffers import spacious
from sparktfrecord.codec.kernels import frames
from sparktfrecord.codec.kernels.wire import HEADER_BYTES, SLACK_BYTES
from sparktfrecord.codec.records import BadRecord, Records
from sparktfrecord.errors import LimitError, RecordError
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.storage.compression import NONE, BrokenStream, Source, decompressing, detect
from sparktfrecord.storage.locations import Location

RUN_BYTES = 4 << 20
_RUN_RECORDS = 1 << 16
_FOREIGN = "it is not an Example"
_SKIP_REMEDY = 'Restore the file, or use on_error = "skip" to read what is sound.'


@dataclass(frozen=True)
class Stretch:
    """The bytes of a file from one record boundary to another, and the records before them."""

    location: Location
    start: int
    end: int
    first_record: int = 0
    partition: dict[str, str | None] = field(default_factory=dict)
    records: int | None = None


@dataclass
class Skipped:
    """What `on_error="skip"` left out. Damage that hides its own extent counts as one record."""

    records: int = 0
    bytes: int = 0
    # Of the first.
    place: str = ""
    reason: str = ""
    number: int = 0

    @property
    def began_with_foreign_record(self) -> bool:
        return self.reason == _FOREIGN

    def add(self, other: "Skipped") -> None:
        if not self.records:
            self.place, self.reason = other.place, other.reason
        self.records += other.records
        self.bytes += other.bytes


@dataclass(frozen=True)
class Run:
    """Records, and where in their file the first of them lies."""

    records: Records
    location: Location
    first_record: int
    offset: int
    is_compressed: bool

    def place(self, index: int) -> str:
        offset = self.offset + int(self.records.offsets[index] - self.records.offsets[0])
        return _place(self.location, self.first_record + index, offset, self.is_compressed)

    @contextmanager
    def parsing(self, skipped: Skipped | None) -> Iterator[list[int] | None]:
        """Give a parser its list for unsound records, and tie what it reports to the file."""
        unsound: list[int] = []
        try:
            yield None if skipped is None else unsound
        except BadRecord as bad:
            raise bad.error_type(f"Cannot read {self.place(bad.index)}: {bad}") from None
        if unsound and skipped is not None:
            size = int(np.diff(self.records.offsets)[unsound].sum())
            skipped.add(Skipped(len(unsound), size, self.place(unsound[0]), _FOREIGN))


def _place(location: Location, record: int, offset: int, is_compressed: bool) -> str:
    after = " after decompression" if is_compressed else ""
    return f"{location}, record {record + 1} (byte offset {offset}{after})"


def read_runs(
    stretch: Stretch, skipped: Skipped | None = None, run_bytes: int = RUN_BYTES
) -> Iterator[Run]:
    """Yield runs of records; each is overwritten by the next. Given `skipped`, pass over damage."""
    location = stretch.location
    with location.explained("read"), location.open() as file:
        compression = detect(file) if stretch.start == 0 else NONE
        file.seek(stretch.start)
        source = decompressing(file, compression)
        yield from _Scanner(source, stretch, compression != NONE, skipped, run_bytes).runs()


def starts_with_record(location: Location) -> bool:
    try:
        next(read_runs(Stretch(location, 0, location.info().size)), None)
    except RecordError:
        return False
    return True


class _Scanner:
    def __init__(
        self,
        source: Source,
        stretch: Stretch,
        is_compressed: bool,
        skipped: Skipped | None,
        run_bytes: int,
    ) -> None:
        self._source = source
        self._location = stretch.location
        self._is_compressed = is_compressed
        self._skipped = skipped
        self._record = stretch.first_record
        # How much more the source has, where that is known.
        self._unread = None if is_compressed else stretch.end - stretch.start
        self._data = spacious(min(run_bytes, self._unread or run_bytes), np.uint8)
        # The file offset of the buffer's start, and the bounds of its unused bytes.
        self._origin, self._start, self._end = stretch.start, 0, 0
        self._stream_problem: str | None = None

    def runs(self) -> Iterator[Run]:
        offsets = spacious(_RUN_RECORDS + 1, np.int64)[: _RUN_RECORDS + 1]
        while True:
            count, status, frame_size = frames.scan_frames(
                self._data, self._start, self._end, MAX_RECORD_BYTES, offsets
            )
            if count:
                records = Records(self._data, offsets[: count + 1])
                offset = self._origin + self._start
                yield Run(records, self._location, self._record, offset, self._is_compressed)
                self._record += count
                self._start = int(offsets[count])
            if status == frames.NEEDS_DATA:
                if not self._fill(frame_size):
                    rest = self._end - self._start + (self._unread or 0)
                    if rest or self._stream_problem:
                        self._damage(self._stream_problem or "the file is cut short there", rest)
                    return
            elif status == frames.BAD_PAYLOAD:
                self._damage("its data does not match its checksum", frame_size)
                self._start += frame_size
            elif status == frames.BAD_HEADER:
                self._damage("its length does not match its checksum", 0)
                self._seek_header()
            elif status == frames.TOO_LARGE:
                raise LimitError(
                    f"Cannot read {self._here()}: it claims more than {MAX_RECORD_BYTES:,} bytes, "
                    "the limit for a record. Write the data as smaller records."
                )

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
                grown = spacious(min(2 * self._end, needed), np.uint8)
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

    def _seek_header(self) -> None:
        assert self._skipped is not None
        damage_start = self._origin + self._start
        self._start += 1
        while (found := frames.find_header(self._data, self._start, self._end)) < 0:
            self._start = max(self._start, self._end - HEADER_BYTES + 1)
            if self._is_compressed and self._origin + self._start - damage_start > MAX_RECORD_BYTES:
                raise LimitError(
                    f"Cannot read {self._location}: it unpacks to more than {MAX_RECORD_BYTES:,} "
                    "bytes in a row that hold no record. Restore the file, or leave it out."
                )
            if not self._fill(HEADER_BYTES):
                found = self._end
                break
        self._start = found
        self._skipped.bytes += self._origin + found - damage_start

    def _here(self) -> str:
        return _place(self._location, self._record, self._origin + self._start, self._is_compressed)

    def _damage(self, reason: str, size: int) -> None:
        if self._skipped is not None:
            self._skipped.add(Skipped(1, size, self._here(), reason, self._record + 1))
            self._record += 1
            return
        remedy = _SKIP_REMEDY
        if self._record == 0:
            remedy += " If it is not a TFRecord file, choose the others with a glob."
        raise RecordError(f"Cannot read {self._here()}: {reason}. {remedy}")
