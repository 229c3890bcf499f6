"""Pieces of files, and dividing them among tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from sparktfrecord.files.locations import Location
from sparktfrecord.files.versions import Version
from sparktfrecord.threads import Workers

# What opening a file costs, as the bytes that could be read in that time.
_LOCAL_OPEN_BYTES, _REMOTE_OPEN_BYTES = 1 << 16, 1 << 20
_MIN_TASK_BYTES = 8 << 20


@dataclass(frozen=True)
class Loss:
    """How a file differs from what its manifest says."""

    reason: str
    written_records: int
    missing_bytes: int
    is_gone: bool


@dataclass(frozen=True)
class Split:
    """The records that start, or the row groups whose middles lie, in a range of a file's bytes."""

    location: Location
    start: int
    end: int
    # The rows of the file that come before it, and its own, where they are known.
    first_row: int = 0
    rows: int | None = None
    partition: dict[str, str | None] = field(default_factory=dict)
    version: Version | None = None
    loss: Loss | None = None
    unpacked_bytes: int | None = None
    # For a piece of a compressed file: where its first record lies once the file is unpacked.
    unpacked_start: int | None = None
    # False for a file that may be compressed, whose `size` is then only what it takes on disk.
    is_size_known: bool = True

    @property
    def size(self) -> int:
        return self.end - self.start if self.unpacked_bytes is None else self.unpacked_bytes


def divide(splits: Sequence[Split], workers: int, max_task_bytes: int) -> list[list[Split]]:
    """Group splits, in order, into even tasks: a multiple of `workers`, given enough work."""
    costs = [
        split.size + (_LOCAL_OPEN_BYTES if split.location.is_local else _REMOTE_OPEN_BYTES)
        for split in splits
    ]
    total = sum(costs)
    rounds = -(-total // (workers * max_task_bytes))
    count = max(1, min(workers * rounds, total // _MIN_TASK_BYTES))
    tasks: list[list[Split]] = [[] for _ in range(count)]
    done = 0
    for split, cost in zip(splits, costs, strict=True):
        tasks[(2 * done + cost) * count // (2 * total)].append(split)
        done += cost
    return [task for task in tasks if task]


def threads_for(splits: Sequence[Split]) -> Workers:
    """Tiny local files get one thread: on them, more would only queue for the GIL."""
    files = {split.location.path for split in splits}
    are_tiny = sum(split.size for split in splits) < _LOCAL_OPEN_BYTES * len(files)
    are_local = all(split.location.is_local for split in splits)
    return Workers(1 if are_local and are_tiny else pa.cpu_count())
