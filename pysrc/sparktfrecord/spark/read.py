"""`spark_read_tfrecord()`."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sparktfrecord.codec.batches import rebatch
from sparktfrecord.errors import PathError, SchemaError
from sparktfrecord.files.globs import spelled_out
from sparktfrecord.files.splits import Split
from sparktfrecord.files.uris import Paths, Resolver
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.spark_types import nearest_spark_type, schema_to_spark
from sparktfrecord.sources.source import BATCH_BYTES
from sparktfrecord.sources.tfrecord import (
    TFRecordSource,
    open_shards,
)
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.jobs import SparkWorkers, after_task, numbers_in, task_numbers
from sparktfrecord.spark.session import backquoted, prepare
from sparktfrecord.spark.settings import (
    IGNORES_CORRUPT_FILES,
    IGNORES_MISSING_FILES,
    INFERS_PARTITION_TYPES,
    is_on,
    spark_resolver,
)
from sparktfrecord.tfrecord.compression import NONE
from sparktfrecord.tfrecord.listing import Shard, list_shards, splits_of
from sparktfrecord.tfrecord.scan import scan
from sparktfrecord.threads import Workers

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
        source = open_for_spark(path, schema, record_type, columns, on_error, resolver, workers)
        if source.skips_damage:
            kind = source.description.layout.record_type
            (source.skipped or scan(source.shards, workers, kind, (), True).skipped).report()
            source = replace(source, splits=splits_of(source.shards))
        tasks = source.tasks(workers.count, workers.max_task_bytes)

        # Spark serves equal plans from one cache entry, though the files may since have changed.
        read = partial(_read_numbered, source, tasks, uuid.uuid4())
        numbers = task_numbers(spark, len(tasks), _size_in_spark(source) // len(tasks))
        table = numbers.mapInArrow(read, spark_schema(source))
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
) -> TFRecordSource:
    """Open files as the settings in `resolver` ask, with types that Spark has."""
    settings, patterns = resolver.hadoop, spelled_out(name_pattern)
    on_error = on_error or ("skip" if is_on(settings, IGNORES_CORRUPT_FILES) else "stop")
    shards = list_shards(locations := resolver.all(path))
    if skips_missing := is_on(settings, IGNORES_MISSING_FILES):
        shards = [shard for shard in shards if not (shard.loss and shard.loss.is_gone)]
    if name_pattern != "*":
        shards = [
            one for one in shards if any(map(partial(fnmatchcase, one.location.name), patterns))
        ]
    if not shards:
        raise PathError(f"The options leave none of the files of {locations[0]}. Check them.")
    source = open_shards(shards, schema, record_type, columns, on_error, resolver, workers)
    if not source.schema.names:
        raise SchemaError(
            f"{shards[0].location} has no features to make columns of. Give `schema`."
        )
    keeps_types = schema is not None or is_on(settings, INFERS_PARTITION_TYPES, default=True)
    as_text = () if keeps_types else source.description.layout.partition_by

    def in_spark(column: Column) -> Column:
        data_type = pa.string() if column.name in as_text else column.type
        return replace(column, type=nearest_spark_type(data_type, column.name))

    return replace(source.retyped(in_spark), skips_missing=skips_missing)


def spark_schema(source: TFRecordSource) -> StructType:
    return StructType.fromJson(schema_to_spark(source.schema))


def _size_in_spark(source: TFRecordSource) -> int:
    """Err on the large side, since a table that seems small is broadcast."""
    shards, columns = source.shards, source.schema
    unpacked = sum(one.size * (1 if _is_plain(one) else _MAX_DEFLATE_RATIO) for one in shards)
    return max(unpacked, sum(one.records or 0 for one in shards) * 8 * (1 + len(columns)))


def _is_plain(shard: Shard) -> bool:
    """Whether a file is known to be uncompressed. Only such a file has split points."""
    return shard.contents.compression == NONE if shard.contents else bool(shard.split_points)


def _read_numbered(
    source: TFRecordSource,
    tasks: list[list[Split]],
    nonce: uuid.UUID,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for number in numbers_in(batches):
        yield from rebatch(source.read(tasks[number]), BATCH_BYTES)
    after_task()
