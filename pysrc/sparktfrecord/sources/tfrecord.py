"""TFRecord files as a source."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.batches import first_rows
from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.codec.records import BadRecord
from sparktfrecord.errors import RecordError, TFRecordWarning
from sparktfrecord.files.partitions import FolderColumns
from sparktfrecord.files.splits import Split, threads_for
from sparktfrecord.limits import MAX_FACTOR_LEVELS
from sparktfrecord.schema.layout import BYTE_ARRAY, Column, Kind
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.schema.types import is_wide_number, map_scalars
from sparktfrecord.sources.source import (
    Batches,
    Locate,
    Reject,
    Result,
    Source,
    in_file,
    in_parts,
    isolating,
)
from sparktfrecord.sources.tfrecord_types import Inference, TypeFinder
from sparktfrecord.tfrecord.listing import Listing
from sparktfrecord.tfrecord.record_reader import read_runs
from sparktfrecord.tfrecord.runs import Run, Skipped
from sparktfrecord.tfrecord.scan import scan
from sparktfrecord.tfrecord.shards import Shard, splits_of
from sparktfrecord.threads import Workers

# A guess for compressed files, which only sets how many rows are handled at once.
_COMPRESSION_RATIO = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class TFRecordSource(Source):
    """The description's counts cover all of each write, of which `shards` may be a part."""

    shards: Sequence[Shard]
    skips_damage: bool = False
    # Whether to pass over a file that has gone since it was listed.
    skips_missing: bool = False
    # What a scan has already found to be damaged, if one covered every shard.
    skipped: Skipped | None = None
    # The name of one more column in batches, for each record as it is.
    payload_column: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the shards are all of their writes, once each, so that the counts are theirs."""
        listed = Counter(shard.manifest for shard in self.shards if shard.manifest)
        sound = {shard.location.name for shard in self.shards if shard.contents}
        are_all_there = all(len(one.shards) == count for one, count in listed.items())
        return are_all_there and len(sound) == listed.total()

    def read(
        self,
        splits: Sequence[Split],
        batch_bytes: int | None = None,
        skipped: Skipped | None = None,
    ) -> Batches:
        """If damage is passed over, it is counted in `skipped`."""
        decoder = Decoder(self.description)
        skipped = (skipped or Skipped()) if self.skips_damage else None
        present = (one for one in splits if not self.skips_missing or one.location.exists())
        for run in read_runs(present, skipped, batch_bytes or self.worthwhile_bytes()):
            with run.parsing(skipped) as unsound:
                batches = self._decoded(decoder, run, 0, len(run.records), unsound)
            yield from batches

    def stream(
        self, n_max: int | None = None, change: Callable[[Batches], Batches] = iter
    ) -> Batches:
        skipped = Skipped()
        yield from first_rows(change(self.read(self.splits, skipped=skipped)), n_max)
        skipped.report()

    def map_tasks(
        self, function: Callable[[Batches], Result], workers: Workers, task_bytes: int
    ) -> list[Result]:
        tasks = [(task, Skipped()) for task in self.tasks(workers.count, task_bytes)]
        results = workers.map(lambda task: function(self.read(task[0], skipped=task[1])), tasks)
        skipped = Skipped()
        for _, own in tasks:
            skipped.add(own)
        skipped.report()
        return results

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        decoder = Decoder(self.description)

        def load(run: Run, first: int, last: int) -> pa.RecordBatch:
            try:
                batch = pa.concat_batches(self._decoded(decoder, run, first, last))
            except BadRecord as bad:
                raise RecordError(str(bad).capitalize()) from None
            if self.payload_column is None:
                return batch
            return batch.append_column(
                self.payload_column, run.records.slice(first, last).payloads()
            )

        for run, locate in located_runs(splits, reject):
            yield from isolating(partial(load, run), len(run.records), locate, reject)

    def _decoded(
        self, decoder: Decoder, run: Run, first: int, last: int, unsound: list[int] | None = None
    ) -> list[pa.RecordBatch]:
        batches = list(decoder.decode(run.records.slice(first, last), unsound))
        if not self.description.layout.partition_by:
            return batches
        folders = FolderColumns(self.description, [start.split.partition for start in run.starts])
        pieces = np.delete(run.piece_numbers()[first:last], unsound or [])
        by_batch = np.split(pieces, np.cumsum([len(batch) for batch in batches]))
        return list(map(folders.added_to, batches, by_batch))

    def distinct(self, column: str) -> pa.Array:
        is_factor = pa.types.is_dictionary(self.schema.field(column).type)
        if not is_factor or not all(shard.manifest for shard in self.shards):
            return super().distinct(column)
        known = pa.array(self.description.profile(column).levels, pa.string())
        if len(known) < MAX_FACTOR_LEVELS:
            return known
        # A manifest keeps only the first levels. The rest are in the rows.
        return pa.concat_arrays([known, super().distinct(column)[len(known) :].sort()])

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source:
        source, description = self.select(columns), self.description
        if self.skips_damage:
            return replace(source, splits=self._sound_splits())
        if uncounted := [shard for shard in self.shards if shard.records is None]:
            scan(uncounted, None, BYTE_ARRAY, (), skip_damage=False)
            source = replace(source, splits=splits_of(self.shards))
        if not self.is_whole or description.records != source.rows:
            return source
        gaps = (name for name in description.profiles if not description.is_complete(name))
        features = {feature.name for feature in source.description.layout.features}
        return replace(source, with_gaps=frozenset(features.intersection(gaps)))

    def _sound_splits(self) -> list[Split]:
        """Count the rows that each split gives, and warn of the rest."""
        rows, skipped = self.select([]), Skipped()

        def count(split: Split) -> tuple[int, Skipped]:
            own = Skipped()
            return sum(map(len, rows.read([split], skipped=own))), own

        counts = threads_for(self.splits).map(count, self.splits)
        for _, own in counts:
            skipped.add(own)
        skipped.report()
        return [
            replace(split, rows=found)
            for split, (found, _) in zip(self.splits, counts, strict=True)
        ]

    def for_tensors(self) -> Source:
        in_folders = self.description.layout.partition_by
        return self.retyped(lambda one: one if one.name in in_folders else _as_on_wire(one))

    @property
    def row_bytes(self) -> float:
        size = sum(
            (shard.contents and shard.contents.unpacked)
            or shard.size * (_COMPRESSION_RATIO if shard.location.name.endswith(".gz") else 1)
            for shard in self.shards
        )
        return size / max(1, self.rows)


def open_shards(
    listing: Listing,
    given: tuple[Column, ...] | None = None,
    record_type: str | None = None,
    columns: tuple[str, ...] | None = None,
    skips_damage: bool = False,
    workers: Workers | None = None,
    inference: Inference = "strict",
) -> TFRecordSource:
    """Open shards as a source. Where types are inferred, only those of `columns` are."""
    shards = listing.shards
    if not skips_damage:
        require_whole(shards)
    if not given and record_type != BYTE_ARRAY:
        require_manifests(shards, skips_damage)
    finder = TypeFinder(listing, record_type, columns, skips_damage, workers, inference)
    return TFRecordSource(
        description=finder.with_partitions(finder.given(given) if given else finder.found(), given),
        splits=splits_of(shards),
        shards=shards,
        skips_damage=skips_damage,
        skipped=finder.skipped,
    )


def require_whole(shards: list[Shard]) -> None:
    """Raise at the first record that a shard has lost, before any row is handed out."""
    for _ in read_runs(splits_of([shard for shard in shards if shard.loss])):
        pass


def require_manifests(shards: list[Shard], only_warns: bool) -> None:
    """Without a manifest, factors would be numbered anew and exact doubles taken for text."""
    if shard := next((shard for shard in shards if shard.lost_manifest), None):
        problem = f"The types of {shard.location} are unknown: its manifest {shard.lost_manifest}."
        if not only_warns:
            raise RecordError(
                f'{problem} Without it, read_tfrecord() needs `schema`, or on_error = "skip" to '
                "give plain features."
            )
        warnings.warn(f"{problem} It is read as plain features.", TFRecordWarning, stacklevel=4)


def located_runs(splits: Sequence[Split], reject: Reject) -> Iterator[tuple[Run, Locate]]:
    def locator(run: Run) -> Locate:
        parts = [in_file(one.file, range(one.record + 1, sys.maxsize)) for one in run.starts]
        return in_parts(run.bounds, parts)

    return ((run, locator(run)) for run in read_runs(splits, _Rejections(reject)))


class _Rejections(Skipped):
    def __init__(self, reject: Reject) -> None:
        super().__init__()
        self._reject = reject

    def add(self, other: Skipped) -> None:
        if place := other.place:
            for record in range(place.record, place.record + other.records):
                self._reject(place.file, record + 1, f"{place}: {other.reason}.")


def _as_on_wire(column: Column) -> Column:
    """Skip the conversions that making tensors would only undo."""

    def wire_type(scalar: pa.DataType) -> pa.DataType:
        kind = replace(column, type=scalar).features[0].kind
        if kind == Kind.BYTES:
            return scalar if is_wide_number(scalar) else pa.binary()
        return pa.float32() if kind == Kind.FLOAT else pa.int64()

    return replace(column, type=map_scalars(column.type, wire_type))
