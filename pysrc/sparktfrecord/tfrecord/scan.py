"""Learning the features, counts and split points of shards by reading them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise

from sparktfrecord.codec.surveyor import Surveyor
from sparktfrecord.files.splits import Split, divide, threads_for
from sparktfrecord.schema.inference import Survey
from sparktfrecord.schema.layout import BYTE_ARRAY, EXAMPLE
from sparktfrecord.tfrecord.manifest import SPLIT_BYTES
from sparktfrecord.tfrecord.record_reader import read_runs
from sparktfrecord.tfrecord.runs import Run, Skipped
from sparktfrecord.tfrecord.shard_writer import SplitPoints
from sparktfrecord.tfrecord.shards import Shard, splits_of
from sparktfrecord.threads import Workers

SAMPLE_RECORDS = 100


@dataclass
class Scan:
    survey: Survey = field(default_factory=Survey)
    skipped: Skipped = field(default_factory=Skipped)
    # The split points that were found in each file.
    splits: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    records: Counter[str] = field(default_factory=Counter)
    plain: set[str] = field(default_factory=set)


def scan(
    shards: Sequence[Shard],
    workers: Workers | None,
    record_type: str | None,
    only: Collection[str] | None,
    skip_damage: bool,
) -> Scan:
    """Scan `shards`, and give the counts and split points found to those that have none."""
    splits = splits_of(shards)
    workers = workers or threads_for(splits)
    tasks = divide(splits, workers.count, workers.max_task_bytes)
    merged = Scan()
    for part in workers.map(partial(_scan_task, record_type, only, skip_damage), tasks):
        merged.survey.add(part.survey)
        merged.skipped.add(part.skipped)
        merged.splits |= part.splits
        merged.records.update(part.records)
        merged.plain |= part.plain
    for shard in shards:
        if shard.records is None:
            shard.records = merged.records[str(shard.location)]
            shard.is_plain = str(shard.location) in merged.plain or not shard.size
            shard.split_points = tuple(merged.splits.get(str(shard.location), ()))
    return merged


def lenient_survey(shards: Sequence[Shard], is_whole: bool) -> Survey:
    """Survey all records, or only the first. A feature has the kind that it first had."""
    surveyor = Surveyor(read_feature_lists=True)
    for number, run in enumerate(
        islice(read_runs(splits_of(shards), Skipped()), None if is_whole else 1)
    ):
        # Within one call, kinds come in no order.
        first = 0 if number else min(SAMPLE_RECORDS, len(run.records))
        bounds = [*range(first + 1), *[len(run.records)] * is_whole]
        for start, end in pairwise(bounds):
            surveyor.add(run.records.slice(start, end), partial(_file_of, run), [])
    for feature in surveyor.survey.features.values():
        feature.kinds = dict(islice(feature.kinds.items(), 1))
    return surveyor.survey


def _scan_task(
    record_type: str | None, only: Collection[str] | None, skip_damage: bool, task: list[Split]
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
            if not start.is_compressed:
                result.plain.add(start.file)
            if not start.is_compressed and start.split.end > SPLIT_BYTES:
                splits[start.file].add(records, start.offset, start.record)
    result.splits = {file: found.points for file, found in splits.items()}
    return result


def _file_of(run: Run, index: int) -> str:
    return run.place(index).file
