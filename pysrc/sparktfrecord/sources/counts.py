"""Descriptions of TFRecord files that say how many records have each feature."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sparktfrecord.files.uris import Paths
from sparktfrecord.schema.layout import BYTE_ARRAY
from sparktfrecord.schema.profile import Description
from sparktfrecord.sources.opening import open_tfrecord
from sparktfrecord.sources.tfrecord import TFRecordSource
from sparktfrecord.tfrecord.scan import scan


def profiled_description(
    path: Paths, columns: str | Iterable[str] | None = None, filesystem: Any = None
) -> Description:
    """Manifests and inference both give counts. What TFDS declares does not."""
    source = open_tfrecord(path, columns=columns, filesystem=filesystem)
    is_declared = all(shard.is_tfds for shard in source.shards)
    return counted_description(source) if is_declared else source.description


def counted_description(source: TFRecordSource) -> Description:
    """Return a description whose counts are of exactly these shards."""
    description, layout = source.description, source.description.layout
    if source.skipped is not None:
        source.skipped.report()
        return description
    are_all_written = all(shard.contents for shard in source.shards)
    if source.is_whole and are_all_written and layout.record_type != BYTE_ARRAY:
        return description
    has_no_gaps = all(description.is_complete(one.name) or one.is_marker for one in layout.features)
    if are_all_written and (has_no_gaps or layout.record_type == BYTE_ARRAY):
        records = sum(shard.contents.records for shard in source.shards if shard.contents)
        return description.with_counts(records, lambda _: records)
    found = scan(source.shards, None, layout.record_type, None, source.skips_damage)
    found.skipped.report()
    is_scalar = {feature.name: feature.depth == 0 for feature in layout.features}
    present = {
        name: feature_survey.filled if is_scalar.get(name) else feature_survey.profile.present
        for (name, _), feature_survey in found.survey.features.items()
    }
    # What TFDS declares has no counts or lengths yet.
    surveyed = {name: one.profile for (name, _), one in found.survey.features.items()}
    description = replace(description, profiles=surveyed | description.profiles)
    return description.with_counts(found.survey.records, lambda name: present.get(name, 0))
