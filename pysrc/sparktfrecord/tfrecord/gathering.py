"""Copying chosen records out of shards, by their numbers through all of those."""

import contextlib
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import address, allocate, offsets_from_lengths
from sparktfrecord.codec.kernels.frames import scan_frames
from sparktfrecord.codec.kernels.rows import copy_runs
from sparktfrecord.codec.records import Records
from sparktfrecord.errors import RecordError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split, divide, threads_for
from sparktfrecord.files.versions import unchanged
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.tfrecord.compression import (
    BLOCK_BYTES,
    NONE,
    BrokenStream,
    decompressing,
    resumed,
)
from sparktfrecord.tfrecord.index import MIN_INDEXED_BYTES, Index, load_index
from sparktfrecord.tfrecord.record_reader import read_runs
from sparktfrecord.tfrecord.runs import Place
from sparktfrecord.tfrecord.shards import Shard, compressions, splits_of
from sparktfrecord.threads import Workers, for_each

# One task covers this much of a file, so that little of it is mapped or read at once.
_TASK_BYTES, _REMOTE_TASK_BYTES = 32 << 20, 8 << 20
# Reading over a smaller gap is quicker than making another call.
_LOCAL_GAP_BYTES, _REMOTE_GAP_BYTES = 16 << 10, 1 << 20
# Records of this size are worth a call each, which spares a copy.
_LARGE_RECORD_BYTES = 32 << 10
# Mapped pages are the system's cache, but count as a process's memory. Each map holds a file open.
_MAX_MAPPED_BYTES, _MAX_MAPPED_FILES = 2 << 30, 128


def stored_indexes(shards: Sequence[Shard]) -> list[Index | None]:
    def of(shard: Shard) -> Index | None:
        contents = shard.contents
        if contents is None or (contents.compression == NONE and shard.size < MIN_INDEXED_BYTES):
            return None
        return load_index(shard.location, contents)

    return for_each(of, shards, all(shard.location.is_local for shard in shards))


def completed_indexes(shards: Sequence[Shard], stored: Sequence[Index | None]) -> list[Index]:
    """Read the shards that have no index, to make one."""
    splits = splits_of(shard for shard, index in zip(shards, stored, strict=True) if index is None)
    workers = threads_for(splits)
    parts: defaultdict[str, list[np.ndarray]] = defaultdict(lambda: [np.empty(0, np.uint32)])
    for found in workers.map(_sizes_in, divide(splits, workers.count, workers.max_task_bytes)):
        for file, sizes in found:
            parts[file].append(sizes)
    indexes = [
        index or Index(np.concatenate(parts[str(shard.location)]))
        for shard, index in zip(shards, stored, strict=True)
    ]
    if any(len(one.sizes) != shard.records for one, shard in zip(indexes, shards, strict=True)):
        raise files_changed()
    return indexes


def files_changed() -> RecordError:
    return RecordError("The files have changed since the dataset was made. Make it again.")


def _sizes_in(splits: Sequence[Split]) -> list[tuple[str, np.ndarray]]:
    pieces = (piece for run in read_runs(splits) for piece in run.pieces())
    return [(start.file, np.diff(records.offsets).astype(np.uint32)) for start, records in pieces]


class Gatherer:
    def __init__(self, shards: Sequence[Shard], indexes: Sequence[Index]) -> None:
        self._shards, self._restarts = shards, [index.restarts for index in indexes]
        self._compressions = compressions(shards)
        self.is_local = all(shard.location.is_local for shard in shards)
        self.first_rows = offsets_from_lengths(np.array([len(one.sizes) for one in indexes]))
        # Where each record would start if the shards were unpacked and put end to end.
        self.offsets = np.zeros(self.first_rows[-1] + 1, np.int64)
        for index, first in zip(indexes, self.first_rows.tolist(), strict=False):
            own = self.offsets[first + 1 : first + 1 + len(index.sizes)]
            np.cumsum(index.sizes, dtype=np.int64, out=own)
            own += self.offsets[first]

    @property
    def is_plain(self) -> bool:
        return set(self._compressions) <= {NONE}

    @property
    def can_seek(self) -> bool:
        """Say whether any record can be reached without reading much else."""
        sizes = np.diff(self.offsets[self.first_rows]).tolist()
        return all(
            compression == NONE or restarts or size <= MIN_INDEXED_BYTES
            for compression, restarts, size in zip(
                self._compressions, self._restarts, sizes, strict=True
            )
        )

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return self.offsets[1:][rows] - self.offsets[rows]

    def shard_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self.first_rows.searchsorted(rows, "right") - 1

    def gather(self, rows: np.ndarray) -> Records:
        """Return records in the order given. They are read in the files' order, unchecked."""
        places = offsets_from_lengths(self.sizes(rows))
        data = allocate(int(places[-1]), np.uint8)
        # Sorting each row together with its position is several times quicker than argsort.
        shift = len(rows).bit_length()
        keys = np.sort(rows.astype(np.int64) << shift | np.arange(len(rows)))
        ordered, targets = keys >> shift, places[keys & ((1 << shift) - 1)]
        starts, numbers = self.offsets[ordered], self.shard_numbers(ordered)
        sizes = self.sizes(ordered)
        starts -= self.offsets[self.first_rows][numbers]
        parts = starts // (_TASK_BYTES if self.is_local else _REMOTE_TASK_BYTES)
        tasks = [slice(*one) for one in _bounds((np.diff(numbers) != 0) | (np.diff(parts) != 0))]

        def copy(file: pa.NativeFile, task: slice) -> None:
            self._copy(numbers[task][0], file, starts[task], sizes[task], targets[task], data)

        def open_and_copy(task: slice) -> None:
            with self._opened(numbers[task][0]) as file:
                copy(file, task)

        if self.is_local:
            Workers(pa.cpu_count()).map(open_and_copy, tasks)
        else:
            # Opening an object is a request too, so its tasks share that.
            with contextlib.ExitStack() as stack:
                used = np.unique(numbers).tolist()
                files = for_each(lambda one: stack.enter_context(self._opened(one)), used, False)
                by_number = dict(zip(used, files, strict=True))
                for_each(lambda task: copy(by_number[numbers[task][0]], task), tasks, False)
        return Records(data, places)

    @property
    def can_stay_mapped(self) -> bool:
        is_small = self.offsets[-1] <= _MAX_MAPPED_BYTES and len(self._shards) <= _MAX_MAPPED_FILES
        return self.is_local and self.is_plain and is_small and all(map(_may_map, self._shards))

    def mapped(self) -> Callable[[np.ndarray], Records]:
        """Map every shard, and return a quicker `gather`. The maps go when that is dropped."""
        maps, origins = {}, np.zeros(len(self._shards), np.int64)
        for number, shard in enumerate(self._shards):
            with shard.location.explained("read"):
                if shard.location.info().size != shard.size:
                    raise files_changed()
                if shard.size:
                    maps[number] = _mapped(shard.location, 0, shard.size, is_dense=False)
                    if hasattr(mmap, "MADV_HUGEPAGE"):
                        # From a cold disk, a fault then reads 2 MB at once.
                        with contextlib.suppress(OSError):
                            maps[number].madvise(mmap.MADV_HUGEPAGE)
                    origins[number] = address(np.frombuffer(maps[number], np.uint8))
        origins -= self.offsets[self.first_rows[:-1]]

        def gather(rows: np.ndarray) -> Records:
            if any(content.size() != len(content) for content in maps.values()):
                raise files_changed()
            places = offsets_from_lengths(sizes := self.sizes(rows))
            data, starts = allocate(int(places[-1]), np.uint8), self.offsets[rows]
            copy_runs(
                0, starts + origins[self.shard_numbers(rows)], sizes, address(data), places, 1
            )
            return Records(data, places)

        return gather

    def check(self, records: Records, rows: np.ndarray) -> None:
        found, expected = np.full(len(records) + 1, -1), records.offsets
        count = scan_frames(records.data, expected[0], expected[-1], MAX_RECORD_BYTES, found)[0]
        found[count + 1 :] = -1
        if (wrong := np.flatnonzero(found != expected)).size:
            raise self._damage(int(rows[wrong[0] - 1]))

    def place(self, row: int) -> Place:
        number = int(self.first_rows.searchsorted(row, "right")) - 1
        shard, first = self._shards[number], int(self.first_rows[number])
        offset = int(self.offsets[row] - self.offsets[first])
        split = Split(shard.location, 0, shard.size)
        return Place(split, row - first, offset, self._compressions[number] != NONE)

    def _damage(self, row: int) -> RecordError:
        """Reading the shard from its start names its first damaged record."""
        for _ in read_runs(splits_of([self._shards[int(self.shard_numbers(np.array(row)))]])):
            pass
        return files_changed()

    @contextlib.contextmanager
    def _opened(self, number: int) -> Iterator[pa.NativeFile]:
        shard = self._shards[number]
        with shard.location.open() as file, unchanged(shard.location, shard.version) as check:
            if file.size() != shard.size:
                raise files_changed()
            yield file
            check()

    def _copy(
        self,
        number: int,
        file: pa.NativeFile,
        starts: np.ndarray,
        sizes: np.ndarray,
        targets: np.ndarray,
        data: np.ndarray,
    ) -> None:
        shard, is_plain = self._shards[number], self._compressions[number] == NONE
        location, ends = shard.location, starts + sizes
        with location.explained("read"):
            if is_plain and location.is_local and sizes.mean() >= _LARGE_RECORD_BYTES:
                for start, size, target in np.stack([starts, sizes, targets], 1).tolist():
                    file.seek(start)
                    file.readinto(data[target : target + size].data)
            elif is_plain and _may_map(shard):
                origin = int(starts[0]) - int(starts[0]) % mmap.ALLOCATIONGRANULARITY
                size = int(ends[-1]) - origin
                with _mapped(
                    location, origin, size, size < len(starts) * _LOCAL_GAP_BYTES
                ) as content:
                    source = address(np.frombuffer(content, np.uint8))
                    copy_runs(source - origin, starts, sizes, address(data), targets, 1)
            else:
                gap = _LOCAL_GAP_BYTES if location.is_local else _REMOTE_GAP_BYTES
                gap = gap if is_plain else max(gap, BLOCK_BYTES)
                for first, last in _bounds(starts[1:] - ends[:-1] > gap):
                    origin, read = self._read(number, file, int(starts[first]), int(ends[last - 1]))
                    own = (starts[first:last], sizes[first:last])
                    copy_runs(address(read) - origin, *own, address(data), targets[first:last], 1)

    def _read(
        self, number: int, file: pa.NativeFile, start: int, end: int
    ) -> tuple[int, np.ndarray]:
        """Return where the bytes read start, which may be before `start`, and those bytes."""
        compression, restarts = self._compressions[number], self._restarts[number]
        block = min(start // BLOCK_BYTES, len(restarts))
        if compression == NONE:
            read = np.frombuffer(file.read_at(end - start, start), np.uint8)
            if len(read) < end - start:
                raise files_changed()
            return start, read
        # Each task has a stream of its own, which ends with the last block that it needs.
        origin, after = block * BLOCK_BYTES, -(-end // BLOCK_BYTES) - 1
        first = restarts[block - 1] if block else 0
        last = restarts[after] if after < len(restarts) else self._shards[number].size
        packed = pa.BufferReader(file.read_at(last - first, first))
        stream = resumed(packed) if block else decompressing(packed, compression)
        content, done = allocate(end - origin, np.uint8), 0
        with contextlib.suppress(BrokenStream):
            while done < end - origin and (
                size := stream.readinto(content[done : end - origin].data)
            ):
                done += size
        if done < end - origin:
            raise self._damage(int(self.first_rows[number]))
        return origin, content


def _bounds(is_break: np.ndarray) -> Iterator[tuple[int, int]]:
    """Cut items into runs, given whether a run ends between each item and the next."""
    return pairwise([0, *(np.flatnonzero(is_break) + 1).tolist(), len(is_break) + 1])


def _may_map(shard: Shard) -> bool:
    """A mapped file that shrinks kills the process. Only our shards are never written again."""
    return shard.location.is_local and shard.version is None


def _mapped(location: Location, start: int, size: int, is_dense: bool) -> mmap.mmap:
    with Path(location.path).open("rb", buffering=0) as file:
        if is_dense and hasattr(mmap, "MAP_POPULATE"):
            # Mapping all pages at once is several times quicker than a fault for each.
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            return mmap.mmap(file.fileno(), size, flags, mmap.PROT_READ, offset=start)
        return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=start)
