"""One task's share of a write: batches in, staged shards out."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.batches import filled, joined, rebatch, take_rows
from sparktfrecord.codec.buffers import offsets_from_lengths
from sparktfrecord.codec.doubles import Rounding
from sparktfrecord.codec.encoder import Encoder
from sparktfrecord.codec.flatten import plain
from sparktfrecord.codec.ranges import Ranges
from sparktfrecord.codec.records import Records
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import folder_name, spelled
from sparktfrecord.schema.layout import Layout
from sparktfrecord.schema.profile import Profile
from sparktfrecord.tfrecord.shard_writer import ShardWriter, StagedShard, Targets
from sparktfrecord.tfrecord.write_options import WriteOptions

_BATCH_BYTES = 8 << 20
# Larger, so that each of many partitions gets more than a row or two from a batch.
_PARTITIONED_BATCH_BYTES = 32 << 20
_MAX_OPEN_FILES = 16


@dataclass(frozen=True)
class Staged:
    """What a task reports to the driver."""

    shards: list[StagedShard]
    profiles: dict[str, Profile]
    rounding: dict[str, Rounding] = field(default_factory=dict)
    # The task found data on its own disk that the save mode leaves alone.
    is_skipped: bool = False
    # In place of the profiles and the rounding: the digest that names a staged file with them.
    summary_file: str | None = None


def stage(
    batches: Iterable[pa.RecordBatch],
    staging: Location,
    options: WriteOptions,
    max_bytes: int | None,
    targets: Targets | None = None,
) -> Staged:
    layout = options.layout
    encoder = Encoder(layout, options.unchecked_columns)
    writers: dict[str, ShardWriter] = {}

    def writer(folder: str, ranges: Ranges | None = None) -> ShardWriter:
        if folder not in writers:
            writers[folder] = ShardWriter(
                staging,
                folder,
                options.compression,
                options.max_records_per_file,
                max_bytes,
                ranges,
                targets,
            )
        return writers[folder]

    try:
        if layout.partition_by:
            with ExitStack() as stack:
                spool = _Spool(stack)
                for folder, records in _by_partition(batches, layout, encoder):
                    if folder in writers or len(writers) < _MAX_OPEN_FILES:
                        writer(folder).write(records)
                    else:
                        spool.add(folder, records)
                for folder in spool.folders:
                    for records in spool.runs(folder):
                        writer(folder, spool.ranges[folder]).write(records)
                    writer(folder).close()
        else:
            for batch in rebatch(batches, _BATCH_BYTES):
                for records in encoder.encode(batch):
                    writer("").write(records)
        shards = [shard for one in writers.values() for shard in one.close()]
    except BaseException:
        for one in writers.values():
            one.discard()
        raise
    return Staged(shards, encoder.profiles, encoder.rounding)


def stage_empty_shard(staging: Location, compression: str) -> StagedShard:
    writer = ShardWriter(staging, "", compression, None, None)
    writer.start()
    return writer.close()[0]


def _by_partition(
    batches: Iterable[pa.RecordBatch], layout: Layout, encoder: Encoder
) -> Iterator[tuple[str, Records]]:
    stored = [at for at, name in enumerate(layout.schema.names) if name not in layout.partition_by]
    groups = filled(rebatch(batches, _BATCH_BYTES), _PARTITIONED_BATCH_BYTES)
    for batch in chain.from_iterable(map(joined, groups)):
        folders, codes = _folders(batch, layout, encoder)
        ends = offsets_from_lengths(np.bincount(codes))[1:].tolist()
        rows = batch.select(stored)
        if len(folders) > 1:
            rows = take_rows(rows, np.argsort(codes, kind="stable"))
        done = group = 0
        for records in encoder.encode(rows):
            while len(records):
                size = min(len(records), ends[group] - done)
                yield folders[group], records.slice(0, size)
                records, done = records.slice(size, len(records)), done + size
                group += done == ends[group]


def _folders(
    batch: pa.RecordBatch, layout: Layout, encoder: Encoder
) -> tuple[list[str], np.ndarray]:
    """Return the batch's distinct partition folders, and each row's index among them."""
    folders, codes = [""], np.zeros(batch.num_rows, np.int64)
    for name in layout.partition_by:
        position = layout.schema.get_field_index(name)
        values, column = plain(batch.column(position)), layout.columns[position]
        if isinstance(values, pa.DictionaryArray) and pa.types.is_dictionary(column.type):
            encoder.note_levels(name, values.dictionary)
        texts = pc.dictionary_encode(spelled(values, column), null_encoding="encode")
        names = [folder_name(name, text) for text in texts.dictionary.to_pylist()]
        pairs, codes = np.unique(codes * len(names) + texts.indices.to_numpy(), return_inverse=True)
        folders = [f"{folders[pair // len(names)]}/{names[pair % len(names)]}" for pair in pairs]
    return [folder[1:] for folder in folders], codes


class _Spool:
    """Parks the records of partitions past the limit of open files in one temporary file."""

    def __init__(self, stack: ExitStack) -> None:
        self._file: IO[bytes] = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # For each folder, its runs as a position, a count of records and a size.
        self.folders: dict[str, list[tuple[int, int, int]]] = {}
        self.ranges: defaultdict[str, Ranges] = defaultdict(Ranges)

    def add(self, folder: str, records: Records) -> None:
        self.ranges[folder].add(records)
        run = self._file.tell(), len(records), len(records.framed_bytes)
        self.folders.setdefault(folder, []).append(run)
        self._file.write((records.offsets - records.offsets[0]).data)
        self._file.write(records.framed_bytes)

    def runs(self, folder: str) -> Iterator[Records]:
        for position, count, size in self.folders[folder]:
            self._file.seek(position)
            offsets = np.frombuffer(self._file.read(8 * (count + 1)), np.int64)
            yield Records(np.frombuffer(self._file.read(size), np.uint8), offsets)
