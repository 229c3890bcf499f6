"""What a data set holds, and whether all of it is sound."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from sparktfrecord.files.formats import TFRECORD
from sparktfrecord.files.splits import threads_for
from sparktfrecord.files.uris import PathLike, Paths, Resolver
from sparktfrecord.formatting import aligned, percent
from sparktfrecord.schema.layout import BYTE_ARRAY, Column, Feature, check_record_type
from sparktfrecord.schema.profile import Description, Extent
from sparktfrecord.schema.types import type_name
from sparktfrecord.sources.counts import counted_description, profiled_description
from sparktfrecord.sources.opening import open_tfrecord
from sparktfrecord.tfrecord.listing import Wanted, list_shards
from sparktfrecord.tfrecord.scan import Scan, scan
from sparktfrecord.tfrecord.shards import Shard, compressions, splits_of
from sparktfrecord.tfrecord.side_files import require_format

_MOST_FEATURES_SHOWN = 50


@dataclass(frozen=True)
class FeatureInfo:
    name: str
    type: str
    # The list that holds it on the wire: "int64", "float" or "bytes".
    kind: str
    # For each level of arrays, its least and greatest length.
    lengths: list[Extent]
    # The share of records without it, from 0 to 1.
    missing: float
    # For bytes that are known to hold an image or a tensor: which. Its shape is then theirs.
    holds: str | None = None
    # For a class label that is stored as numbers.
    class_names: list[str] = field(default_factory=list)

    @property
    def shape(self) -> str:
        sizes = [
            "?" if not one else "..".join(map(str, dict.fromkeys(one))) for one in self.lengths
        ]
        return f"[{', '.join(sizes)}]" if sizes else "scalar"


@dataclass(frozen=True, repr=False)
class Info:
    files: int
    bytes: int
    records: int
    record_type: str
    compression: list[str]
    partition_by: list[str]
    features: list[FeatureInfo]
    # The records of each split.
    splits: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        size = tqdm.format_sizeof(self.bytes, "B") if self.bytes >= 1000 else f"{self.bytes}B"
        codecs = "".join(f", {name}" for name in self.compression if name != "none")
        lines = [
            f"{self.records:,} {self.record_type} record{'s' * (self.records != 1)} in "
            f"{self.files:,} file{'s' * (self.files != 1)} ({size}{codecs})"
        ]
        if self.splits:
            lines.append(
                f"Splits: {', '.join(f'{name} ({count:,})' for name, count in self.splits.items())}"
            )
        if self.partition_by:
            lines.append(f"Partitioned by {', '.join(self.partition_by)}")
        shown = self.features[:_MOST_FEATURES_SHOWN]
        rows = [("feature", "type", "shape", "missing")] * bool(shown)
        rows += [
            (
                one.name,
                one.type + f" ({one.holds})" * bool(one.holds),
                one.shape,
                percent(one.missing),
            )
            for one in shown
        ]
        lines += aligned(rows)
        if hidden := len(self.features) - len(shown):
            lines.append(f"... and {hidden:,} more features")
        return "\n".join(lines)


def tfrecord_info(
    path: Paths,
    record_type: str | None = None,
    *,
    split: str | Iterable[str] | None = None,
    on_error: str = "stop",
    filesystem: Any = None,
) -> Info:
    """Summarise TFRecord files: their counts, and each feature's type, shape and share missing.

    Files that a manifest covers are not read. The arguments are those of `read_tfrecord()`, but
    with no `split` it covers them all.
    """
    source = open_tfrecord(
        path, record_type=record_type, on_error=on_error, split=split, filesystem=filesystem
    )
    description = counted_description(source)
    layout = description.layout
    columns = () if layout.record_type == BYTE_ARRAY else layout.stored_columns
    by_subset = Counter[str]()
    for shard in source.shards:
        by_subset.update({shard.subset: shard.records or 0} if shard.subset else {})
    return Info(
        len(source.shards),
        sum(shard.size for shard in source.shards),
        description.records,
        layout.record_type,
        sorted(set(compressions(source.shards))),
        list(layout.partition_by),
        [
            _feature_info(column, feature, description)
            for column in columns
            for feature in column.features
            if not feature.is_marker
        ],
        dict(by_subset) if len(by_subset) > 1 else {},
    )


def _feature_info(column: Column, feature: Feature, description: Description) -> FeatureInfo:
    profile = description.profile(feature.name)
    lengths = (profile.extents + [None] * feature.depth)[: feature.depth]
    missing = 1 - profile.present / description.records if description.records else 0.0
    if column.shape:
        lengths = [(size, size) if size else None for size in column.shape]
    holds = str(column.decoding) if column.decoding else None
    names = profile.levels if pa.types.is_integer(feature.type) else []
    return FeatureInfo(
        feature.name, type_name(feature.type), feature.kind.label, lengths, missing, holds, names
    )


def tfrecord_schema(path: Paths, file: PathLike | None = None, *, filesystem: Any = None) -> Any:
    """Return the TensorFlow Metadata schema of TFRecord files, as TFX takes it.

    Args:
        path: A file, a folder or a glob, or several.
        file: Where to save it too: as text, or in binary if the name ends in ".pb".
        filesystem: As in `read_tfrecord()`.

    Returns:
        A `tensorflow_metadata.proto.v0.schema_pb2.Schema`.
    """
    from sparktfrecord.features.metadata import to_metadata
    from sparktfrecord.schema.metadata import dump_metadata, is_text_name

    schema = to_metadata(profiled_description(path, filesystem=filesystem))
    if file is not None:
        target = Resolver().one(file)
        target.write_bytes(dump_metadata(schema, is_text_name(target.name)))
    return schema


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
    shards = list_shards(
        Resolver().all(path), wanted=Wanted(takes_all_subsets=True, allows_gaps=True)
    )
    given = record_type and check_record_type(record_type)

    def check(shard: Shard) -> Scan:
        written = shard.manifest.description.layout.record_type if shard.manifest else None
        return scan([shard], None, given or written, (), skip_damage=True)

    scans = threads_for(splits_of(shards)).map(check, shards)
    damage = [one.skipped for one in scans if one.skipped.records]
    for one in damage:
        if one.place and not one.place.record and not one.place.split.loss:
            require_format(one.place.split.location, TFRECORD)
    # One line for each manifest, however many shards it has left behind.
    lost = {shard.lost_manifest: shard.location for shard in shards if shard.lost_manifest}
    return Report(
        len(shards),
        sum(one.survey.records for one in scans),
        sum(one.records for one in damage),
        [f"{one.place}: {one.reason}" for one in damage]
        + [f"{file}: its manifest {problem}" for problem, file in lost.items()],
    )
