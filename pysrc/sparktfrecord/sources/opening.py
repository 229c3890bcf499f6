"""From paths and a reader's options to a source. Every reader of files starts here."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import choice, names
from sparktfrecord.errors import ArgumentError
from sparktfrecord.files.formats import CSV, JSON, PARQUET, TFRECORD
from sparktfrecord.files.uris import Paths, Resolver
from sparktfrecord.schema.given import given_columns
from sparktfrecord.schema.layout import Column, Layout, check_record_type
from sparktfrecord.sources.conditions import names_in, parsed
from sparktfrecord.sources.filtered import filtered
from sparktfrecord.sources.parquet import folder_columns, open_parquet
from sparktfrecord.sources.pruning import filter_columns
from sparktfrecord.sources.shard_bounds import shards_that_may_match
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.tfrecord import TFRecordSource, open_shards
from sparktfrecord.sources.tfrecord_types import Inference, TypeFinder
from sparktfrecord.tfrecord.listing import Listing, Wanted, listing_of
from sparktfrecord.tfrecord.shards import Shard
from sparktfrecord.tfrecord.side_files import require_format
from sparktfrecord.threads import Workers

_SCHEMA_FILE_SUFFIXES = (".pbtxt", ".pb", ".txtpb", ".binpb", ".textproto", ".txt")


@dataclass(frozen=True)
class Reading:
    """The options that readers share. `read_tfrecord()` says what each means."""

    schema: Any = None
    record_type: str | None = None
    columns: str | Iterable[str] | None = None
    on_error: str = "stop"
    filter: Any = None
    split: str | Iterable[str] | None = None
    # With no `split`: whether a folder's splits are all taken, and not an error.
    takes_all_subsets: bool = False
    filesystem: Any = None
    resolver: Resolver = field(default_factory=Resolver)
    workers: Workers | None = None
    # These follow a Spark session's settings. It judges the rows itself, in its own time zone.
    allows_gaps: bool = False
    has_text_folders: bool = False
    is_in_utc: bool = True

    @cached_property
    def data_resolver(self) -> Resolver:
        return self.resolver.on(self.filesystem)

    @cached_property
    def skips_damage(self) -> bool:
        return choice("on_error", self.on_error, ("stop", "skip"), {"error": "stop"}) == "skip"

    @cached_property
    def given(self) -> tuple[Column, ...] | None:
        schema = self.schema
        if isinstance(schema, os.PathLike) or (
            isinstance(schema, str)
            and (schema.lower().endswith(_SCHEMA_FILE_SUFFIXES) or os.path.isfile(schema))  # noqa: PTH113
        ):
            from sparktfrecord.schema.metadata import load_metadata

            location = self.resolver.one(schema)
            schema = load_metadata(location.read_bytes(), str(location))
        return None if schema is None else given_columns(schema)

    @cached_property
    def chosen(self) -> tuple[str, ...] | None:
        return None if self.columns is None else names("columns", self.columns)

    def listing(self, path: Paths, file_format: str | None) -> Listing:
        """List the files of a format, or with None of whichever is there."""
        if self.filter is not None:
            parsed("filter", self.filter)
        may_match = None if self.filter is None else self._may_match
        wanted = Wanted(
            file_format,
            self.split,
            self.takes_all_subsets,
            self.skips_damage or self.allows_gaps,
            may_match,
        )
        return listing_of(self.data_resolver.all(path), wanted)

    def _may_match(self, shards: list[Shard], file_format: str) -> Iterable[bool]:
        if file_format == TFRECORD:
            finder = TypeFinder(Listing(shards), self._record_type, None, False, None, "strict")
            layout = finder.known(self.given)
        else:
            columns = folder_columns(shards, self.given or ())
            layout = Layout(columns, partition_by=tuple(column.name for column in columns))
        if self.has_text_folders:
            as_text = (
                replace(one, type=pa.string()) if one.name in layout.partition_by else one
                for one in layout.columns
            )
            layout = replace(layout, columns=tuple(as_text))
        if not self.is_in_utc:
            is_zoned = (
                pa.types.is_temporal
                if "timestamp" in str(self.filter).lower()
                else pa.types.is_timestamp
            )
            layout = layout.select([one.name for one in layout.columns if not is_zoned(one.type)])
        return list(shards_that_may_match(self.filter, shards, layout))

    @property
    def _record_type(self) -> str | None:
        return self.record_type and check_record_type(self.record_type)

    def records(self, listing: Listing, inference: Inference = "strict") -> TFRecordSource:
        """Open TFRecord files, with the rows that the filter has yet to judge and every column."""
        wanted = self.chosen
        if wanted is not None and self.filter is not None:
            tree = parsed("filter", self.filter)
            wanted = None if tree is None else (*wanted, *names_in(tree))
        options = (self._record_type, wanted, self.skips_damage, self.workers, inference)
        return open_shards(listing, self.given, *options)

    def unfiltered(self, listing: Listing, doubles: str = "exact") -> Source:
        source = self._opened(listing, doubles)
        in_folders = {name for shard in listing.pruned for name in shard.partition}
        stored = source.description.layout.stored_schema.names
        # Where the files have a column too, its folders do not speak for it.
        if self.filter is not None and in_folders & set(filter_columns(self.filter, stored)):
            shards = sorted(listing.shards + listing.pruned, key=lambda shard: shard.location.path)
            return self._opened(replace(listing, shards=shards, pruned=[]), doubles)
        return source

    def source(self, listing: Listing, doubles: str = "exact") -> Source:
        source = filtered(self.unfiltered(listing, doubles), self.filter)
        return source if self.chosen is None else source.select(self.chosen)

    def _opened(self, listing: Listing, doubles: str) -> Source:
        if listing.file_format == TFRECORD:
            return self.records(listing)
        if self.skips_damage:
            raise ArgumentError(
                'on_error = "skip" applies only when reading TFRecord. Leave it out.'
            )
        if listing.file_format == PARQUET:
            return open_parquet(listing, doubles, self.given, self.filter)
        if listing.file_format == CSV:
            from sparktfrecord.sources.csv_files import open_csv

            return open_csv(listing, self.given)
        from sparktfrecord.sources.json_lines import open_json_lines

        require_format((listing.shards + listing.pruned)[0].location, JSON)
        return open_json_lines(listing, self.given)


def open_files(path: Paths, reading: Reading, file_format: str | None = TFRECORD) -> Source:
    return reading.source(reading.listing(path, file_format))


def open_tfrecord(path: Paths, **options: Any) -> TFRecordSource:
    """Open every split, for what is the same in all of them or is about them all."""
    reading = Reading(takes_all_subsets=True, **options)
    source = reading.records(reading.listing(path, TFRECORD))
    return source if reading.chosen is None else source.select(reading.chosen)
