"""Files as rows of the types that Spark has, opened as its settings ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StructType

from sparktfrecord.codec.batches import rebatch
from sparktfrecord.errors import PathError, SchemaError
from sparktfrecord.files.formats import TFRECORD
from sparktfrecord.files.globs import spelled_out
from sparktfrecord.files.splits import Split
from sparktfrecord.files.uris import Paths
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.spark_types import nearest_spark_type, schema_to_spark
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.sources.opening import Reading
from sparktfrecord.sources.presentation import Presentation
from sparktfrecord.sources.source import Batches, Source
from sparktfrecord.sources.tfrecord import TFRecordSource
from sparktfrecord.spark.settings import (
    IGNORES_CORRUPT_FILES,
    IGNORES_MISSING_FILES,
    INFERS_PARTITION_TYPES,
    is_on,
)


def as_spark_reads(reading: Reading, on_error: str | None) -> Reading:
    settings = reading.resolver.hadoop
    return replace(
        reading,
        on_error=on_error or ("skip" if is_on(settings, IGNORES_CORRUPT_FILES) else "stop"),
        allows_gaps=is_on(settings, IGNORES_MISSING_FILES),
        has_text_folders=reading.schema is None
        and not is_on(settings, INFERS_PARTITION_TYPES, default=True),
    )


def open_for_spark(path: Paths, reading: Reading, name_pattern: str = "*") -> TFRecordSource:
    """Return the files that the filter leaves, whose rows it has yet to judge."""
    listing, patterns = reading.listing(path, TFRECORD), spelled_out(name_pattern)
    shards, skips_missing = listing.shards, is_on(reading.resolver.hadoop, IGNORES_MISSING_FILES)
    if skips_missing:
        shards = [shard for shard in shards if not (shard.loss and shard.loss.is_gone)]
    if name_pattern != "*":
        shards = [
            one for one in shards if any(map(partial(fnmatchcase, one.location.name), patterns))
        ]
    if not shards and not listing.pruned:
        raise PathError(
            f"The options leave no file in {listing.shards[0].location.parent}. Check them."
        )
    source = reading.unfiltered(replace(listing, shards=shards))
    assert isinstance(source, TFRecordSource)
    if not source.schema.names:
        raise SchemaError(
            f"{(shards + listing.pruned)[0].location} has no "
            "features to make columns of. Give `schema`."
        )
    as_text = source.description.layout.partition_by if reading.has_text_folders else ()

    def in_spark(column: Column) -> Column:
        data_type = pa.string() if column.name in as_text else column.type
        # A column that Spark cannot hold matters only if it is chosen.
        is_kept = column.as_bits or (
            reading.chosen is not None and column.name not in reading.chosen
        )
        return (
            column if is_kept else replace(column, type=nearest_spark_type(data_type, column.name))
        )

    return replace(source.retyped(in_spark), skips_missing=skips_missing)


@dataclass(frozen=True)
class SparkRows:
    source: Source
    shown: Presentation
    schema: pa.Schema

    @staticmethod
    def of(
        source: Source,
        decode: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Any] | None = None,
    ) -> "SparkRows":
        shown = Presentation(source, decode, shapes, as_lists=True)
        types = (map_scalars(field.type, _unsigned_as_decimal) for field in shown.schema)
        names = shown.schema.names
        return SparkRows(
            source, shown, pa.schema(zip(names, map(nearest_spark_type, types, names), strict=True))
        )

    def select(self, columns: Sequence[str]) -> "SparkRows":
        schema = pa.schema(map(self.schema.field, columns))
        return SparkRows(self.source.select(columns), self.shown.select(columns), schema)

    @property
    def spark_schema(self) -> StructType:
        return StructType.fromJson(schema_to_spark(self.schema))

    def read(self, splits: Sequence[Split]) -> Batches:
        with self.source.naming_records(splits):
            batches = self.shown.of(self.source.read(splits))
            for batch in rebatch(batches, self.source.worthwhile_bytes()):
                yield batch if batch.schema == self.schema else batch.cast(self.schema)


def _unsigned_as_decimal(scalar: pa.DataType) -> pa.DataType:
    """Make unsigned 64-bit integers decimals, as Spark does for Parquet.

    Those that are known to fit a long have been cast already.
    """
    return pa.decimal128(20, 0) if scalar == pa.uint64() else scalar
