"""Parquet files as a source of batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from sparktfrecord.arguments import choice
from sparktfrecord.codec.flatten import flatten
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description, Profile, merge_profiles
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.storage.parquet_files import ParquetFiles, RowGroup
from sparktfrecord.storage.uris import Paths
from sparktfrecord.storage.workers import Workers
from sparktfrecord.training.source import Part, Shape, Source, Table, distinct_values

_PART_BYTES = 16 << 20
_SCAN_BYTES = 4 << 20
# An open row group holds a page and a dictionary, of about 1 MB each, for every column.
_OPEN_COLUMNS = 128


def keeps_doubles(doubles: str) -> bool:
    return choice("doubles", doubles, ("exact", "round")) == "exact"


class ParquetSource(Source):
    def __init__(self, path: Paths, doubles: str = "exact") -> None:
        self._exact = keeps_doubles(doubles)
        self._files = ParquetFiles(path)
        self.schema = self._files.schema

    def open(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Table:
        files, workers = self._files, Workers(self._files.shards)
        layout = for_tensors(files.layout(columns), self._exact)
        groups = files.tasks(1, _PART_BYTES)
        parts = [
            Part(sum(one.rows for one in group), partial(files.batches, layout, group))
            for group in groups
        ]
        rows = sum(part.rows for part in parts)
        profiles, unknown = {}, []
        for column in layout.columns:
            length = files.fixed_lengths.get(column.name)
            if length and [feature.depth for feature in column.features] == [1]:
                profiles[column.name] = Profile(rows, [(length, length)])
            elif pa.types.is_nested(column.type) and column.name not in shaped:
                unknown.append(column.name)
        if unknown:
            scanned = workers.map(partial(self._profile, layout.select(unknown)), groups)
            profiles |= merge_profiles(scanned)
        return Table(
            Description(layout, profiles, rows),
            parts,
            sum(group.bytes for group in files.groups) / max(1, rows),
            files.with_nulls,
            readers=workers.count,
            max_open_parts=min(32, max(4, _OPEN_COLUMNS // len(columns))),
        )

    def _profile(self, layout: Layout, groups: list[RowGroup]) -> dict[str, Profile]:
        return profile_batches(self._files.batches(layout, groups, _SCAN_BYTES), layout)

    def distinct(self, column: str) -> pa.Array:
        layout = self._files.layout([column])
        batches = self._files.batches(layout, self._files.groups, _SCAN_BYTES)
        return distinct_values((batch[0] for batch in batches), layout.columns[0].type)


def for_tensors(layout: Layout, exact: bool) -> Layout:
    """Read factors as their labels, since each file may number them its own way."""

    def as_labels(scalar: pa.DataType) -> pa.DataType:
        return pa.string() if pa.types.is_dictionary(scalar) else scalar

    columns = [Column(one.name, map_scalars(one.type, as_labels), exact) for one in layout.columns]
    return replace(layout, columns=tuple(columns))


def profile_batches(batches: Iterable[pa.RecordBatch], layout: Layout) -> dict[str, Profile]:
    # Taken apart as sparse, vectors show their sizes and take no more room than they have.
    columns = [replace(column, sparse=True) for column in layout.columns]
    return merge_profiles(
        {feature.name: leaf.profile(batch.num_rows)}
        for batch in batches
        for array, column in zip(batch.columns, columns, strict=True)
        for feature, leaf in zip(column.features, flatten(array, column), strict=True)
    )
