"""Parquet files as a source: their common schema, and batches that all have it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, groupby
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import choice
from sparktfrecord.codec.buffers import offsets_from_lengths
from sparktfrecord.codec.flatten import flatten, plain
from sparktfrecord.errors import SchemaError, TFRecordError
from sparktfrecord.files import subsets
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import FolderColumns, infer_type
from sparktfrecord.files.splits import Split, threads_for
from sparktfrecord.schema.layout import Column, Layout, column_for
from sparktfrecord.schema.profile import Description, Profile, merge_profiles
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.schema.types import common_type, map_scalars, type_name
from sparktfrecord.sources.conditions import spelled_among
from sparktfrecord.sources.parquet_file import ParquetFile, open_parquet_file
from sparktfrecord.sources.pruning import filter_columns, may_match
from sparktfrecord.sources.source import Batches, Source
from sparktfrecord.sources.tfrecord_types import subset_column_taken
from sparktfrecord.tfrecord.listing import Listing
from sparktfrecord.tfrecord.shards import Shard
from sparktfrecord.threads import for_each

_SCAN_TASK_BYTES = 16 << 20
# An open row group holds a page and a dictionary, of about 1 MB each, for every column.
_OPEN_COLUMN_BYTES = 2 << 20


@dataclass(frozen=True, kw_only=True, eq=False)
class ParquetSource(Source):
    # Whether tensors get doubles as they are, and not rounded to 32 bits.
    keeps_doubles: bool = True
    # The lengths that the files declare for arrays.
    fixed_lengths: Mapping[str, int | None] = field(default_factory=dict)
    # Why a column cannot be read, which matters only if it is chosen.
    refusals: Mapping[str, TFRecordError] = field(default_factory=dict)

    def read(self, splits: Sequence[Split], batch_bytes: int | None = None) -> Batches:
        for location, same_file in groupby(splits, lambda split: split.location):
            own = list(same_file)
            with open_parquet_file(location, own[0].version) as file:
                yield from self.read_file(file, own, batch_bytes or self.worthwhile_bytes())

    def read_file(
        self, file: ParquetFile, splits: Sequence[Split], batch_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        """A column that the file lacks is null."""
        stored = self.description.layout.stored_schema
        present = [name for name in stored.names if name in file.columns]
        folders = FolderColumns(self.description, [splits[0].partition])
        for batch in file.batches(splits, present, batch_bytes):
            yield folders.added_to(conformed(batch, stored))

    def select(self, columns: Sequence[str]) -> "ParquetSource":
        for name in columns:
            if name in self.refusals:
                raise self.refusals[name]
        return super().select(columns)

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source:
        source, profiles, unknown = self.select(columns), {}, []
        for column in source.description.layout.columns:
            length = self.fixed_lengths.get(column.name)
            if length and [feature.depth for feature in column.features] == [1]:
                profiles[column.name] = Profile(self.rows, [(length, length)])
            elif pa.types.is_nested(column.type) and column.name not in shaped and not column.shape:
                unknown.append(column.name)
        if unknown:
            tasks, arrays = self.tasks(1, _SCAN_TASK_BYTES), self.select(unknown)
            profiles |= merge_profiles(threads_for(self.splits).map(arrays._profiles, tasks))
        return replace(source, description=replace(source.description, profiles=profiles))

    def _profiles(self, splits: Sequence[Split]) -> dict[str, Profile]:
        # Taken apart as sparse, vectors show their sizes and take no more room than they have.
        columns = [replace(column, sparse=True) for column in self.description.layout.columns]
        return merge_profiles(
            {feature.name: leaf.profile(batch.num_rows)}
            for batch in self.read(splits)
            for array, column in zip(batch.columns, columns, strict=True)
            for feature, leaf in zip(column.features, flatten(array, column), strict=True)
        )

    def for_tensors(self) -> Source:
        """Read factors as their labels, since each file may number them its own way."""

        def as_labels(scalar: pa.DataType) -> pa.DataType:
            return pa.string() if pa.types.is_dictionary(scalar) else scalar

        return self.retyped(
            lambda one: replace(
                one, type=map_scalars(one.type, as_labels), exact=self.keeps_doubles
            )
        )

    @property
    def open_split_bytes(self) -> int:
        return _OPEN_COLUMN_BYTES * len(self.schema)

    def size_marks(self) -> tuple[np.ndarray, np.ndarray]:
        """A row group's own size says little, since it counts every column and in encoded form."""

        def sizes(splits: list[Split]) -> list[int]:
            with open_parquet_file(splits[0].location, splits[0].version) as file:
                return file.decoded_sizes(self.schema.names)

        files = [list(same) for _, same in groupby(self.splits, lambda split: split.location)]
        found = for_each(sizes, files, all(one[0].location.is_local for one in files))
        by_split = np.array([size for some in found for size in some], np.int64)
        return super().size_marks()[0], offsets_from_lengths(by_split)


def keeps_doubles(doubles: str) -> bool:
    return choice("doubles", doubles, ("exact", "round")) == "exact"


def open_parquet(
    listing: Listing,
    doubles: str = "exact",
    given: Sequence[Column] | None = None,
    row_filter: Any = None,
) -> ParquetSource:
    """Row groups that `row_filter` rules out are left out. It has yet to judge the others' rows."""
    shards = listing.shards + listing.other_subsets or listing.pruned[:1]
    is_local = all(shard.location.is_local for shard in shards)
    # With `schema`, a column may be read as a type that has another order.
    footers = for_each(partial(_footer, None if given else row_filter), shards, is_local)
    found = FoundColumns(
        (one[0], shard.location) for one, shard in zip(footers, shards, strict=True)
    )
    footers = footers[: len(listing.shards)]
    splits = [split for _, splits, _ in footers for split in splits]
    if given:
        found.give(given)
    rows = sum(split.rows or 0 for split in splits)
    return ParquetSource(
        description=Description(with_folders(found.columns.values(), listing, given), {}, rows),
        splits=splits,
        with_gaps=frozenset(found.lacking.union(*(with_nulls for _, _, with_nulls in footers))),
        keeps_doubles=keeps_doubles(doubles),
        fixed_lengths=found.fixed_lengths,
        refusals=found.refusals,
    )


def folder_columns(shards: Sequence[Shard], given: Sequence[Column]) -> tuple[Column, ...]:
    types = {column.name: column.type for column in given}
    return tuple(
        Column(name, types.get(name) or infer_type([shard.partition.get(name) for shard in shards]))
        for name in dict.fromkeys(name for shard in shards for name in shard.partition)
    )


def with_folders(
    stored: Iterable[Column], listing: Listing, given: Sequence[Column] | None
) -> Layout:
    """Add the columns that folder names hold, unless the files hold them too."""
    own = {column.name: column for column in stored}
    if listing.has_subset_column and subsets.COLUMN in own:
        raise subset_column_taken()
    listed = listing.shards + listing.pruned + listing.other_subsets
    in_folders = [one for one in folder_columns(listed, given or ()) if one.name not in own]
    partition_by = tuple(column.name for column in in_folders)
    if given:
        own = {one.name: own.get(one.name, one) for one in given if one.name not in partition_by}
    return Layout((*own.values(), *in_folders), partition_by=partition_by)


class FoundColumns:
    """The columns of several schemas, each given with a file that has it."""

    def __init__(self, schemas: Iterable[tuple[pa.Schema, Location]]) -> None:
        self.columns: dict[str, Column] = {}
        self.fixed_lengths: dict[str, int | None] = {}
        self.refusals: dict[str, TFRecordError] = {}
        self._first_files: dict[str, Location] = {}
        known: list[pa.Schema] = []
        for schema, file in schemas:
            if schema not in known:
                known.append(schema)
                for one in schema:
                    self._add(one, file)
        # Those that some file does not have.
        self.lacking = {name for schema in known for name in self.columns.keys() - schema.names}

    def give(self, given: Sequence[Column]) -> None:
        """Read the columns as these types. A value that would change is then an error."""
        for column in given:
            if (own := spelled_among(column.name, self.columns)) not in (None, column.name):
                raise SchemaError(
                    f'`schema` names "{column.name}", which the files spell "{own}". Spell it so.'
                )
            if own:
                self.columns[own] = replace(column, shape=column.shape or self.columns[own].shape)

    def _add(self, stored: pa.Field, file: Location) -> None:
        name, first_file = stored.name, self._first_files.setdefault(stored.name, file)
        length = stored.type.list_size if pa.types.is_fixed_size_list(stored.type) else None
        is_same_length = self.fixed_lengths.get(name, length) == length
        self.fixed_lengths[name] = length if is_same_length else None
        try:
            column = column_for(stored)
            data_type = column.type
            known = self.columns[name].type if name in self.columns else data_type
            if (common := common_type(known, data_type)) is None:
                raise SchemaError(
                    f'Column "{name}" is {type_name(known)} in {first_file} but '
                    f"{type_name(data_type)} in {file}. Read those files apart, or leave it out."
                )
        except TFRecordError as refusal:
            self.refusals[name], self.columns[name] = refusal, Column(name, pa.null())
        else:
            is_alike = self.columns.get(name, column) == column
            self.columns[name] = column if is_alike else Column(name, common)


def _footer(row_filter: Any, shard: Shard) -> tuple[pa.Schema, list[Split], set[str]]:
    with open_parquet_file(shard.location, shard.version) as file:
        splits = file.row_groups(shard.partition)
        if row_filter is not None:
            bounds = {
                name: file.bounds(name) for name in filter_columns(row_filter, file.schema.names)
            }
            splits = list(compress(splits, may_match(row_filter, len(splits), {}, bounds)))
        return file.schema, splits, file.columns_with_nulls()


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    nothing = pa.nulls(batch.num_rows)
    columns = [_as_type(plain(arrays.get(one.name, nothing)), one) for one in schema]
    return pa.record_batch(columns, schema=schema) if columns else batch.select([])


def _as_type(values: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return values.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise SchemaError(
            f'Column "{field.name}" cannot be read as {type_name(field.type)}: {error}. Give it '
            "another type in `schema`, or leave it out."
        ) from None
