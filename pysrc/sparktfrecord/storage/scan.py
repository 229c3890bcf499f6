"""Learning the features, counts and split points of shards by reading them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from sparktfrecord.codec.surveyor import Surveyor
from sparktfrecord.schema.inference import Survey
from sparktfrecord.schema.layout import BYTE_ARRAY, EXAMPLE
from sparktfrecord.storage.listing import Shard
from sparktfrecord.storage.record_reader import Skipped, Stretch, read_runs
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
    listed = Counter(str(shard.location) for shard in shards)
    for shard in shards:
        if shard.records is None:
            file = str(shard.location)
            shard.records = merged.records[file] // listed[file]
            shard.splits = tuple(merged.splits[file])
    return merged


def _scan_task(
    record_type: str | None, only: Collection[str] | None, skip_damage: bool, task: list[Stretch]
) -> Scan:
    surveyor = Surveyor(read_feature_lists=record_type != EXAMPLE, only=only)
    result = Scan(surveyor.survey)
    skipped = result.skipped if skip_damage else None
    for stretch in task:
        splits, file = SplitPoints(), str(stretch.location)
        for run in read_runs(stretch, skipped):
            if record_type == BYTE_ARRAY:
                result.survey.records += len(run.records)
            else:
                with run.parsing(skipped) as unsound:
                    surveyor.add(run.records, file, unsound)
            result.records[file] += len(run.records)
            if not run.is_compressed:
                splits.add(run.records, run.offset, run.first_record)
        result.splits[file] = splits.points
    return result
