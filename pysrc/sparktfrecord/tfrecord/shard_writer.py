"""Writes runs of records to staged files, starting a new one when the last is full."""

import contextlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.ranges import Ranges
from sparktfrecord.codec.records import Records
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord.compression import BLOCK_BYTES, NONE, Deflater
from sparktfrecord.tfrecord.index import MIN_INDEXED_BYTES, Index, dump_index
from sparktfrecord.tfrecord.manifest import SPLIT_BYTES, Contents, Ends

# Takes a partition folder, and returns the place of the task's next shard in it.
Targets = Callable[[str], Location]


@dataclass(frozen=True)
class StagedShard:
    name: str
    # The partition folders that it belongs in, or "".
    folder: str
    contents: Contents
    has_index: bool = False
    # The ranges of its columns, as `Ranges` packs them.
    ranges: bytes = b""
    # The name that it must be published under, if its task has chosen one.
    final_name: str | None = None
    # The staged file only stands for the shard's bytes, which the store keeps out of sight.
    is_deferred: bool = False

    @property
    def index_name(self) -> str:
        return f"{self.name}.index"


class SplitPoints:
    """Notes a record boundary every SPLIT_BYTES, the same however the records arrive."""

    def __init__(self) -> None:
        self.points: list[tuple[int, int]] = []
        self._next = SPLIT_BYTES

    def add(self, records: Records, offset: int, first_record: int) -> None:
        shift = offset - int(records.offsets[0])
        while records.offsets[-2] + shift >= self._next:
            index = int(records.offsets.searchsorted(self._next - shift))
            self.points.append((int(records.offsets[index]) + shift, first_record + index))
            self._next = self.points[-1][0] + SPLIT_BYTES


class _NotingFile:
    """Notes what the manifest needs, which spares reading the file back."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self.size, self.ends = file, 0, Ends()

    def write(self, content: bytes | memoryview) -> None:
        self._file.write(content)
        self.size += len(content)
        self.ends.add(content)

    def close(self) -> None:
        self._file.close()


class _OpenShard:
    def __init__(self, location: Location, compression: str, target: Location | None) -> None:
        self.location, self.target = location, target
        self.file = _NotingFile(location.create(target))
        self.sink = self.file if compression == NONE else Deflater(self.file, compression)
        self.sizes: list[np.ndarray] = []
        self.splits, self.ranges = SplitPoints(), Ranges()
        self.records = self.bytes = 0

    @property
    def staged_name(self) -> str:
        name = self.location.name
        return self.location.store.staged_path(name, self.file.size) if self.target else name


class ShardWriter:
    """The shards of one task in one partition folder."""

    def __init__(
        self,
        staging: Location,
        folder: str,
        compression: str,
        max_records: int | None,
        max_bytes: int | None,
        ranges: Ranges | None = None,
        targets: Targets | None = None,
    ) -> None:
        """`ranges` is for records that no longer have their columns, and covers all of them."""
        self._ranges, self._targets = ranges, targets
        self._staging, self._folder, self._compression = staging, folder, compression
        self._max_records, self._max_bytes = max_records, max_bytes
        self._open: _OpenShard | None = None
        self._staged: list[StagedShard] = []

    def write(self, records: Records) -> None:
        while len(records):
            shard = self.start()
            fitting = len(records)
            if self._max_records:
                fitting = min(fitting, self._max_records - shard.records)
            if self._max_bytes:
                limit = records.offsets[0] + self._max_bytes - shard.bytes
                fitting = min(fitting, int(records.offsets.searchsorted(limit)))
            if fitting == 0:
                self._finish(shard)
                continue
            part, records = records.slice(0, fitting), records.slice(fitting, len(records))
            with shard.location.explained("write"):
                shard.sink.write(part.framed_bytes)
            shard.splits.add(part, shard.bytes, shard.records)
            shard.ranges.add(part)
            if self._max_bytes:  # A single file has no limit, and no index.
                shard.sizes.append(np.diff(part.offsets).astype(np.uint32))
            shard.records += fitting
            shard.bytes += len(part.framed_bytes)

    def start(self) -> _OpenShard:
        if self._open is None:
            # A random name, so that two attempts at one task never share a file.
            location = self._staging / secrets.token_hex(12)
            target = self._targets(self._folder) if self._targets else None
            self._open = _OpenShard(location, self._compression, target)
        return self._open

    def close(self) -> list[StagedShard]:
        if self._open is not None:
            self._finish(self._open)
        return self._staged

    def discard(self) -> None:
        """Free the space of a failed attempt, as far as the file system still allows."""
        with contextlib.suppress(OSError):
            for shard in self._staged:
                (self._staging / shard.name).delete()
                (self._staging / shard.index_name).delete()
            if self._open is not None:
                self._open.file.close()
                (self._staging / self._open.staged_name).delete()

    def _finish(self, shard: _OpenShard) -> None:
        with shard.location.explained("write"):
            shard.sink.close()
        splits = tuple(shard.splits.points) if self._compression == NONE else ()
        contents = Contents(
            shard.file.size, shard.records, self._compression, splits, shard.file.ends.fingerprint
        )
        if isinstance(shard.sink, Deflater):
            blocks = [0, *shard.sink.restarts]
            points = tuple((blocks[at // BLOCK_BYTES], at, row) for at, row in shard.splits.points)
            contents = replace(contents, unpacked=shard.bytes, restarts=points)
        has_index = bool(shard.sizes) and shard.bytes >= MIN_INDEXED_BYTES
        ranges = (self._ranges or shard.ranges).packed()
        staged = StagedShard(
            shard.staged_name,
            self._folder,
            contents,
            has_index,
            ranges,
            final_name=shard.target.name if shard.target else None,
            is_deferred=shard.staged_name != shard.location.name,
        )
        self._staged.append(staged)
        if has_index:
            restarts = shard.sink.restarts if isinstance(shard.sink, Deflater) else ()
            index = dump_index(Index(np.concatenate(shard.sizes), restarts), contents)
            (self._staging / staged.index_name).write_bytes(index)
        self._open = None
