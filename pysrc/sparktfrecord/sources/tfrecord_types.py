"""The columns of TFRecord shards: from a given schema, their manifests, or their records."""

import warnings
from dataclasses import replace
from typing import Literal

import pyarrow as pa

from sparktfrecord.arguments import quoted
from sparktfrecord.codec.parser import NOT_AN_EXAMPLE
from sparktfrecord.errors import RecordError, SchemaError, TFRecordWarning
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
from sparktfrecord.tfrecord.listing import Shard, written_descriptions
from sparktfrecord.tfrecord.runs import Skipped
from sparktfrecord.tfrecord.scan import lenient_survey, scan
from sparktfrecord.threads import Workers

# Whether two kinds under one key are an error ("strict"), or the first one stands. A "sample" is
# lenient too, and looks only at the first records.
Inference = Literal["strict", "lenient", "sample"]


class TypeFinder:
    def __init__(
        self,
        shards: list[Shard],
        record_type: str | None,
        wanted: tuple[str, ...] | None,
        skips_damage: bool,
        workers: Workers | None,
        inference: Inference,
    ) -> None:
        self._shards, self._wanted, self._inference = shards, wanted, inference
        self._skips_damage, self._workers = skips_damage, workers
        self.skipped: Skipped | None = None
        parts = written_descriptions(shards)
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
        inferred = self._infer(self._undescribed)
        if not written:
            return inferred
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
            only = {*self._wanted, *(k for c in typed if c.name in self._wanted for k in c.keys)}
        found = scan(shards, self._workers, self._record_type, only, self._skips_damage)
        if found.skipped.records and not found.survey.records and not self._written:
            hint = NOT_AN_EXAMPLE if found.skipped.began_with_foreign_record else "check the path."
            raise RecordError(f"No record is sound, starting with {found.skipped.place}: {hint}")
        if len(shards) == len(self._shards):
            self.skipped = found.skipped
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
        in_folders = dict.fromkeys(name for shard in self._shards for name in shard.partition)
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
        return infer_type([shard.partition.get(name) for shard in self._shards])
