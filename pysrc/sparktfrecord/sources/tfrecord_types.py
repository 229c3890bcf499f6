"""The columns of TFRecord shards: from a given schema, their manifests, or their records."""

import warnings
from dataclasses import replace
from typing import Literal

import pyarrow as pa

from sparktfrecord.arguments import quoted
from sparktfrecord.codec.parser import NOT_AN_EXAMPLE
from sparktfrecord.errors import RecordError, SchemaError, TFRecordWarning
from sparktfrecord.files import subsets
from sparktfrecord.files.formats import TFRECORD
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import infer_type
from sparktfrecord.schema.given import stored_like
from sparktfrecord.schema.inference import infer
from sparktfrecord.schema.layout import (
    BYTE_ARRAY,
    BYTE_ARRAY_COLUMN,
    SEQUENCE_EXAMPLE,
    Column,
    Layout,
    layout_for,
)
from sparktfrecord.schema.merge import add_inferred, columns_at_odds, merge_written
from sparktfrecord.schema.profile import Description, Profile
from sparktfrecord.schema.tfds import Declared, declared_features
from sparktfrecord.tfrecord.listing import TFDS_FEATURES, Listing
from sparktfrecord.tfrecord.runs import Skipped
from sparktfrecord.tfrecord.scan import lenient_survey, scan
from sparktfrecord.tfrecord.shards import Shard, written_descriptions
from sparktfrecord.tfrecord.side_files import require_format
from sparktfrecord.threads import Workers

# Whether two kinds under one key are an error ("strict"), or the first one stands. A "sample" is
# lenient too, and looks only at the first records.
Inference = Literal["strict", "lenient", "sample"]
# A count that no data set has, so that no feature passes for complete or for having gaps.
_UNCOUNTED = -1


class _InAnyCase(frozenset[str]):
    """A filter may spell a column's name otherwise."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())


class TypeFinder:
    def __init__(
        self,
        listing: Listing,
        record_type: str | None,
        wanted: tuple[str, ...] | None,
        skips_damage: bool,
        workers: Workers | None,
        inference: Inference,
    ) -> None:
        """Pruned shards have a say only through their names and manifests."""
        self._listed = listing.shards + listing.pruned + listing.other_subsets
        self._chosen = listing.shards
        self._shards = shards = listing.shards + listing.other_subsets or listing.pruned[:1]
        self._has_subset_column = listing.has_subset_column
        self._wanted, self._inference = wanted, inference
        self._skips_damage, self._workers = skips_damage, workers
        self.skipped: Skipped | None = None
        parts = written_descriptions(self._listed)
        # A manifest says nothing of records that are asked for in their other form.
        self._all_written = [description for _, description in parts]
        usable = [
            (source, description)
            for source, description in parts
            if record_type is None
            or (description.layout.record_type == BYTE_ARRAY) == (record_type == BYTE_ARRAY)
        ]
        self._written = merge_written(usable) if usable else None
        self._undescribed = [
            shard for shard in shards if not shard.manifest or len(usable) < len(parts)
        ]
        is_raw = self._written and self._written.layout.record_type == BYTE_ARRAY
        self._record_type = BYTE_ARRAY if is_raw else record_type

    def given(self, columns: tuple[Column, ...]) -> Description:
        written = self._written or Description(Layout(()), {}, 0)
        stored = {column.name: column for column in written.layout.stored_columns}
        # Spark would match such a name. A record's keys do not, and would give only nulls.
        in_any_case = {name.lower(): column for name, column in stored.items()}
        adapted = tuple(
            stored_like(column, stored.get(column.name) or in_any_case.get(column.name.lower()))
            for column in columns
        )
        # A SequenceExample's context is laid out as an Example, so this reads both.
        layout = Layout(adapted, self._record_type or SEQUENCE_EXAMPLE)
        return Description(layout, written.profiles, written.records)

    def found(self) -> Description:
        written = self._written
        if self._record_type == BYTE_ARRAY:
            if written and not self._undescribed:
                return written
            name = written.layout.stored_columns[0].name if written else BYTE_ARRAY_COLUMN
            return Description(Layout((Column(name, pa.binary()),), BYTE_ARRAY), {}, 0)
        if written and not self._undescribed:
            return written
        if not written:
            return self._declared_or_inferred()
        inferred = self._infer(self._undescribed)
        for name in set(written.layout.partition_by) & set(inferred.layout.schema.names):
            for shard in self._undescribed:
                if name not in shard.partition:
                    raise SchemaError(
                        f'"{name}" names folders here, but {shard.location} is in none of them '
                        "and may hold it as a feature. Read that file apart."
                    )
        if at_odds := columns_at_odds(written, inferred):
            return self._without_types(written, at_odds)
        return add_inferred(written, inferred)

    def known(self, given: tuple[Column, ...] | None) -> Layout:
        """Return the columns whose types are certain before any file is opened."""
        is_certain = self._written and not self._undescribed
        nothing = Description(Layout(()), {}, 0)
        description = self.given(given) if given else self.found() if is_certain else nothing
        return self.with_partitions(description, given).layout

    def _declared_or_inferred(self) -> Description:
        if not all(shard.is_tfds for shard in self._shards):
            return self._infer(self._shards)
        folders = dict.fromkeys(shard.location.parent for shard in self._shards)
        (declared, profiles), *others = map(_tfds_features, folders)
        if any(other != (declared, profiles) for other in others):
            raise SchemaError(
                f"The {TFDS_FEATURES} files of {quoted(list(map(str, folders)))} differ. Read "
                "those folders apart, or read them with a `schema`."
            )
        found = (
            Description(Layout(()), {}, 0) if declared.is_complete else self._infer(self._shards)
        )
        columns = {column.name: column for column in (*found.layout.columns, *declared.columns)}
        return Description(Layout(tuple(columns.values())), found.profiles | profiles, _UNCOUNTED)

    def _without_types(self, written: Description, at_odds: list[Column]) -> Description:
        """Read some written columns as the plain features that all the files agree on."""
        inferred = self._infer(self._shards)
        warnings.warn(
            f"No manifest covers {self._undescribed[0].location}, so "
            f"{quoted([column.name for column in at_odds])} come back as plain features, not as "
            "the types they were written with. Give `schema` to choose their types.",
            TFRecordWarning,
            stacklevel=2,
        )
        plain = {column.name: column for column in inferred.layout.columns}
        columns = [
            replacement
            for column in written.layout.columns
            for replacement in (
                [plain[key] for key in column.keys if key in plain]
                if column in at_odds
                else [column]
            )
        ]
        layout = replace(written.layout, columns=tuple(columns))
        # The scan has counted every record; the manifests add only what it cannot know.
        profiles = {
            name: Profile(levels=profile.levels, vector_size=profile.vector_size)
            for name, profile in written.profiles.items()
        }
        return add_inferred(Description(layout, profiles, 0), inferred)

    def _infer(self, shards: list[Shard]) -> Description:
        if self._inference != "strict":
            return infer(lenient_survey(shards, is_whole=self._inference == "lenient"))
        only = None
        if self._wanted is not None:
            typed = self._written.layout.columns if self._written else ()
            keys = (key for column in typed if column.name in self._wanted for key in column.keys)
            only = _InAnyCase(name.lower() for name in (*self._wanted, *keys))
        chosen = set(map(id, self._chosen))
        own = [shard for shard in shards if id(shard) in chosen]
        found = scan(own, self._workers, self._record_type, only, self._skips_damage)
        if found.skipped.place and not found.survey.records and not self._written:
            require_format(found.skipped.place.split.location, TFRECORD)
            hint = NOT_AN_EXAMPLE if found.skipped.began_with_foreign_record else "check the path."
            raise RecordError(f"No record is sound, starting with {found.skipped.place}: {hint}")
        if len(own) == len(self._chosen) == len(self._listed):
            self.skipped = found.skipped
        # Damage in files that will not be read is no reason to stop.
        if others := [shard for shard in shards if id(shard) not in chosen]:
            found.survey.add(scan(others, self._workers, self._record_type, only, True).survey)
        return infer(found.survey)

    def with_partitions(
        self, description: Description, given: tuple[Column, ...] | None
    ) -> Description:
        """Add the columns that folder names hold, unless the records hold them too."""
        layout = description.layout
        in_records = {
            column.name
            for source in self._all_written + ([] if given else [description])
            for column in source.layout.stored_columns
        }
        in_folders = dict.fromkeys(name for shard in self._listed for name in shard.partition)
        if self._has_subset_column and subsets.COLUMN in in_records:
            raise subset_column_taken()
        partition_by = [*layout.partition_by]
        partition_by += [
            name for name in in_folders if name not in in_records and name not in partition_by
        ]
        written_types = {
            column.name: column.type for one in self._all_written for column in one.layout.columns
        }
        added = [
            Column(name, written_types[name] if name in written_types else self._folder_type(name))
            for name in partition_by
            if name not in layout.schema.names
        ]
        layout = Layout((*layout.columns, *added), layout.record_type, tuple(partition_by))
        if given and layout.record_type == BYTE_ARRAY:
            layout_for(layout.schema, BYTE_ARRAY, layout.partition_by)
        return replace(description, layout=layout)

    def _folder_type(self, name: str) -> pa.DataType:
        return infer_type([shard.partition.get(name) for shard in self._listed])


def subset_column_taken() -> SchemaError:
    return SchemaError(
        f'The data has a column "{subsets.COLUMN}" of its own, so split = "all" cannot add one. '
        "Give `split` the names of all the splits instead."
    )


def _tfds_features(folder: Location) -> tuple[Declared, dict[str, Profile]]:
    """A class label's names are its profile's levels."""
    try:
        declared = declared_features((folder / TFDS_FEATURES).read_bytes())
        files = {name: folder / file for name, file in declared.name_files.items()}
        texts = {name: file.read_bytes().decode() for name, file in files.items() if file.exists()}
    except ValueError:
        raise SchemaError(
            f"{folder / TFDS_FEATURES} or a file of class names beside it is not as TFDS writes "
            "it. Restore that file, or read the data with a `schema`."
        ) from None
    names = {
        name: list(filter(None, map(str.strip, text.split("\n")))) for name, text in texts.items()
    }
    return declared, {name: Profile(levels=levels) for name, levels in names.items()}
