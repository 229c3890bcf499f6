"""Checking every record of a data set, whatever its manifests say."""

from dataclasses import dataclass

from sparktfrecord.files.splits import threads_for
from sparktfrecord.files.uris import Paths, Resolver
from sparktfrecord.schema.layout import check_record_type
from sparktfrecord.tfrecord.listing import Shard, list_shards, splits_of
from sparktfrecord.tfrecord.scan import Scan, scan


@dataclass(frozen=True)
class Report:
    files: int
    records: int
    damaged: int
    # The first damage in each file that has any, and each manifest that is lost.
    problems: list[str]

    def __str__(self) -> str:
        total = (
            f"{self.records:,} sound records and {self.damaged:,} damaged in {self.files:,} files"
        )
        return "\n".join([*self.problems, total])


def verify_tfrecord(path: Paths, record_type: str | None = None) -> Report:
    shards = list_shards(Resolver().all(path))
    given = record_type and check_record_type(record_type)

    def check(shard: Shard) -> Scan:
        written = shard.manifest.description.layout.record_type if shard.manifest else None
        return scan([shard], None, given or written, (), skip_damage=True)

    scans = threads_for(splits_of(shards)).map(check, shards)
    damage = [one.skipped for one in scans if one.skipped.records]
    # One line for each manifest, however many shards it has left behind.
    lost = {shard.lost_manifest: shard.location for shard in shards if shard.lost_manifest}
    return Report(
        len(shards),
        sum(one.survey.records for one in scans),
        sum(one.records for one in damage),
        [f"{one.place}: {one.reason}" for one in damage]
        + [f"{file}: its manifest {problem}" for problem, file in lost.items()],
    )
