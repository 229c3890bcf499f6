"""Learning the features, counts and split points of shards by reading them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from sparktfrecord.codec.surveyor import Surveyor
from sparktfrecord.schema.inference import Survey
from sparktfrecord.schema.layout import BYTE_ARRAY, EXAMPLE
from sparktfrecord.storage.listing import Shard
from sparktfrecord.storage.manifest import SPLIT_BYTES
from sparktfrecord.storage.record_reader import read_runs
from sparktfrecord.storage.runs import Run, Skipped, Stretch
from sparktfrecord.storage.shard_writer import SplitPoints
from sparktfrecord.storage.stretches import divide_shards
from sparktfrecord.storage.workers import Workers


@dataclass
class Scan:
    survey: Survey = field(default_factory=Survey)
    skipped: Skipped = field(default_factory=Skipped)
    # By file.
    splits: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    records: Counter[str] = field(default_factory=Counter)


def scan(
    shards: Sequence[Shard],
    workers: Workers,
    record_type: str | None,
    only: Collection[str] | None,
    skip_damage: bool,
) -> Scan:
    """Scan `shards`, and give the counts and split points found to those that have none."""
    tasks = divide_shards(shards, workers.count, workers.max_task_bytes)
    merged = Scan()
    for part in workers.map(partial(_scan_task, record_type, only, skip_damage), tasks):
        merged.survey.add(part.survey)
        merged.skipped.add(part.skipped)
        merged.splits |= part.splits
        merged.records.update(part.records)
    for shard in shards:
        if shard.records is None:
            shard.records = merged.records[str(shard.location)]
            shard.splits = tuple(merged.splits.get(str(shard.location), ()))
    return merged


def _scan_task(
    record_type: str | None, only: Collection[str] | None, skip_damage: bool, task: list[Stretch]
) -> Scan:
    surveyor = Surveyor(read_feature_lists=record_type != EXAMPLE, only=only)
    result = Scan(surveyor.survey)
    skipped = result.skipped if skip_damage else None
    splits: defaultdict[str, SplitPoints] = defaultdict(SplitPoints)
    for run in read_runs(task, skipped):
        if record_type == BYTE_ARRAY:
            result.survey.records += len(run.records)
        else:
            with run.parsing(skipped) as unsound:
                surveyor.add(run.records, partial(_file_of, run), unsound)
        for start, records in run.pieces():
            result.records[start.file] += len(records)
            if not start.is_compressed and start.stretch.end > SPLIT_BYTES:
                splits[start.file].add(records, start.offset, start.record)
    result.splits = {file: found.points for file, found in splits.items()}
    return result


def _file_of(run: Run, index: int) -> str:
    return run.place(index).file
