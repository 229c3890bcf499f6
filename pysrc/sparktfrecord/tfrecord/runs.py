"""Runs of records, and where in their files they lie."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparktfrecord.codec.buffers import offsets_from_lengths
from sparktfrecord.codec.kernels.wire import SLACK_BYTES
from sparktfrecord.codec.records import BadRecord, Records
from sparktfrecord.errors import TFRecordWarning
from sparktfrecord.files.splits import Split

_FOREIGN = "it is not an Example"


class Place(NamedTuple):
    """Where a record lies. `record` counts from 0."""

    split: Split
    record: int
    offset: int
    is_compressed: bool

    @property
    def file(self) -> str:
        return str(self.split.location)

    def __str__(self) -> str:
        after = " after decompression" if self.is_compressed else ""
        return f"{self.file}, record {self.record + 1} (byte offset {self.offset}{after})"


@dataclass
class Skipped:
    """What `on_error="skip"` left out. Damage that hides its own extent counts as one record."""

    records: int = 0
    bytes: int = 0
    # Where the first damage lies.
    place: Place | None = None
    reason: str = ""

    @property
    def began_with_foreign_record(self) -> bool:
        return self.reason == _FOREIGN

    def add(self, other: "Skipped") -> None:
        if not self.records:
            self.place, self.reason = other.place, other.reason
        self.records += other.records
        self.bytes += other.bytes

    def report(self) -> None:
        if self.records:
            warnings.warn(
                f"Skipped {self.records:,} damaged record{'s' if self.records > 1 else ''} "
                f"({self.bytes:,} bytes), starting with {self.place}: {self.reason}.",
                TFRecordWarning,
                stacklevel=3,
            )


@dataclass(frozen=True)
class Run:
    """Records in pieces, each from one file: piece `i` is `bounds[i]` to `bounds[i + 1]`."""

    records: Records
    starts: list[Place]
    bounds: list[int]

    def pieces(self) -> Iterator[tuple[Place, Records]]:
        for start, first, last in zip(self.starts, self.bounds, self.bounds[1:], strict=False):
            yield start, self.records.slice(first, last)

    def piece_numbers(self) -> np.ndarray:
        """Return each record's piece."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.bounds))

    def place(self, index: int) -> Place:
        piece = bisect_right(self.bounds, index) - 1
        start, first, offsets = self.starts[piece], self.bounds[piece], self.records.offsets
        offset = start.offset + int(offsets[index] - offsets[first])
        return Place(start.split, start.record + index - first, offset, start.is_compressed)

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


class Joiner:
    """Copies small pieces into one run, since each run costs its parser a fixed time."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.starts: list[Place] = []
        self.content = bytearray()
        self._ends: list[np.ndarray] = [np.zeros(1, np.int64)]

    def add(self, piece: Run) -> None:
        records = piece.records
        self.starts += piece.starts
        self._ends.append(records.offsets[1:] + (len(self.content) - records.offsets[0]))
        self.content += records.framed_bytes

    def emptied(self) -> list[Run]:
        """Return the run, if any piece was added, and start anew."""
        if not self.starts:
            return []
        self.content += bytes(SLACK_BYTES)
        records = Records(np.frombuffer(self.content, np.uint8), np.concatenate(self._ends))
        bounds = offsets_from_lengths(np.array([len(ends) for ends in self._ends[1:]]))
        run = Run(records, self.starts, bounds.tolist())
        self._reset()
        return [run]
