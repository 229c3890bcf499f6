"""`spark_read_tfrecord()`."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.spark_types import nearest_spark_type, schema_to_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.jobs import SparkWorkers, numbers_in, task_numbers
from sparktfrecord.spark.session import backquoted, prepare
from sparktfrecord.spark.settings import (
    IGNORES_CORRUPT_FILES,
    IGNORES_MISSING_FILES,
    INFERS_PARTITION_TYPES,
    is_on,
    spark_resolver,
)
from sparktfrecord.spark.worker import after_task
from sparktfrecord.storage.batches import rebatch
from sparktfrecord.storage.compression import NONE
from sparktfrecord.storage.dataset import Dataset, open_dataset, report_skipped
from sparktfrecord.storage.globs import spelled_out
from sparktfrecord.storage.listing import Shard
from sparktfrecord.storage.runs import Skipped, Stretch
from sparktfrecord.storage.scan import scan
from sparktfrecord.storage.stretches import divide_shards
from sparktfrecord.storage.table_reader import read_batches
from sparktfrecord.storage.uris import Paths, Resolver
from sparktfrecord.storage.workers import Workers

_BATCH_BYTES = 4 << 20
_MAX_DEFLATE_RATIO = 1032


def spark_read_tfrecord(
    spark: SparkSession,
    path: Paths,
    schema: Any = None,
    record_type: str | None = None,
    *,
    name: str | None = None,
    columns: str | Iterable[str] | None = None,
    memory: bool = False,
    on_error: str | None = None,
    progress: bool | None = None,
) -> DataFrame:
    """Read TFRecord files as a Spark table, decoded on the executors.

    Args:
        spark: A Spark session.
        path: A file, a folder or a glob, or several. With no scheme it is on Spark's default
            file system.
        name: Also register the table as a temporary view of this name.
        columns: The columns to read. Name them here: a later `select()` does not spare the work.
        memory: Read the table into Spark's cache now.
        on_error: "stop" at damage, or "skip" it. To say how much is left out, "skip" checks
            every record first. The default is "stop", unless the session has
            `spark.sql.files.ignoreCorruptFiles` on.
        progress: Show a bar for a long scan. By default, on a terminal only.

    The other arguments are those of `read_tfrecord()`.
    """
    with short_errors():
        prepare(spark)
        workers = SparkWorkers(spark, "Reading", progress)
        resolver = spark_resolver(spark)
        dataset = open_for_spark(path, schema, record_type, columns, on_error, resolver, workers)
        reader = TaskReader.of(dataset, resolver.hadoop)
        if dataset.skips_damage:
            kind = dataset.description.layout.record_type
            report_skipped(dataset.skipped or scan(dataset.shards, workers, kind, (), True).skipped)
        tasks = divide_shards(dataset.shards, workers.count, workers.max_task_bytes)

        # Spark serves equal plans from one cache entry, though the files may since have changed.
        read = partial(_read_numbered, reader, tasks, uuid.uuid4())
        numbers = task_numbers(spark, len(tasks), _size_in_spark(dataset) // len(tasks))
        table = numbers.mapInArrow(read, reader.spark_schema)
        if memory:
            try:
                workers.run(table.cache().count)
            except BaseException:
                table.unpersist()
                raise
        if name is not None:
            table.createOrReplaceTempView(backquoted(name))
        return table


def open_for_spark(
    path: Paths,
    schema: Any,
    record_type: str | None,
    columns: str | Iterable[str] | None,
    on_error: str | None,
    resolver: Resolver,
    workers: Workers | None = None,
    name_pattern: str = "*",
) -> Dataset:
    """Open files as the settings in `resolver` have Spark's own readers open them."""
    settings, patterns = resolver.hadoop, spelled_out(name_pattern)
    on_error = on_error or ("skip" if is_on(settings, IGNORES_CORRUPT_FILES) else "stop")
    ignores_missing = is_on(settings, IGNORES_MISSING_FILES)

    def keep(shard: Shard) -> bool:
        is_ignored = ignores_missing and shard.loss and shard.loss.is_gone
        return not is_ignored and any(fnmatchcase(shard.location.name, one) for one in patterns)

    dataset = open_dataset(path, schema, record_type, columns, on_error, resolver, workers, keep)
    if schema is not None or is_on(settings, INFERS_PARTITION_TYPES, default=True):
        return dataset
    layout = dataset.description.layout
    as_text = tuple(
        replace(one, type=pa.string()) if one.name in layout.partition_by else one
        for one in layout.columns
    )
    return replace(
        dataset, description=replace(dataset.description, layout=replace(layout, columns=as_text))
    )


def _size_in_spark(dataset: Dataset) -> int:
    """Err on the large side, since a table that seems small is broadcast."""
    shards, columns = dataset.shards, dataset.description.layout.columns
    unpacked = sum(one.size * (1 if _is_plain(one) else _MAX_DEFLATE_RATIO) for one in shards)
    return max(unpacked, sum(one.records or 0 for one in shards) * 8 * (1 + len(columns)))


def _is_plain(shard: Shard) -> bool:
    """Whether a file is known to be uncompressed. Only such a file has split points."""
    return shard.contents.compression == NONE if shard.contents else bool(shard.splits)


def _read_numbered(
    reader: "TaskReader",
    tasks: list[list[Stretch]],
    nonce: uuid.UUID,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for number in numbers_in(batches):
        yield from reader.batches(tasks[number])
    after_task()


@dataclass(frozen=True)
class TaskReader:
    """Reads stretches of a data set as batches of types that Spark has."""

    description: Description
    skips_damage: bool
    ignores_missing: bool

    @staticmethod
    def of(dataset: Dataset, settings: Mapping[str, str]) -> "TaskReader":
        layout = dataset.description.layout
        if not layout.columns:
            raise SchemaError(
                f"{dataset.shards[0].location} has no features to make columns of. Give `schema`."
            )
        columns = [
            replace(one, type=nearest_spark_type(one.type, one.name)) for one in layout.columns
        ]
        description = replace(dataset.description, layout=replace(layout, columns=tuple(columns)))
        return TaskReader(description, dataset.skips_damage, is_on(settings, IGNORES_MISSING_FILES))

    @property
    def spark_schema(self) -> StructType:
        return StructType.fromJson(schema_to_spark(self.description.layout.schema))

    def batches(self, stretches: list[Stretch]) -> Iterator[pa.RecordBatch]:
        if self.ignores_missing:
            stretches = [one for one in stretches if one.location.exists()]
        skipped = Skipped() if self.skips_damage else None
        return rebatch(read_batches(self.description, stretches, skipped), _BATCH_BYTES)
