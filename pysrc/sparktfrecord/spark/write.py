"""`spark_write_tfrecord()`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from sparktfrecord.errors import ArgumentError
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.schema.spark_types import schema_from_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.host_disks import HostWrite, is_on_hosts, on_local_disk
from sparktfrecord.spark.internals import is_classic, with_settings
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.parquet_direct import (
    DirectSource,
    NeedsSpark,
    is_worth_joining,
    joined_batches,
)
from sparktfrecord.spark.parquet_plan import parquet_scan
from sparktfrecord.spark.session import prepare
from sparktfrecord.spark.settings import BATCH_ROWS, as_spark_writes, spark_resolver
from sparktfrecord.spark.versions import release
from sparktfrecord.tfrecord.staging import Staged
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import Doubles, WriteId, write_options

_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_UNLIMITED = 2**31 - 1
_MANY_COLUMNS = 16


def spark_write_tfrecord(
    x: DataFrame,
    path: PathLike,
    record_type: str = "Example",
    write_locality: str = "distributed",
    mode: str | None = None,
    *,
    compression: str | None = None,
    partition_by: str | Iterable[str] | None = None,
    max_records_per_file: int | None = None,
    doubles: Doubles = "check",
    vectors: str = "dense",
    write_id: WriteId | None = None,
    progress: bool | None = None,
) -> None:
    """Write a Spark table as a folder of TFRecord shards, encoded on the executors.

    Args:
        x: A Spark DataFrame.
        path: A folder. With no scheme it is on Spark's default file system.
        write_locality: "distributed" for storage that the driver and all executors share.
            "local" for each executor's own disk, which then holds the shards written there.

    The other arguments are those of `write_tfrecord()`. As for Parquet, the session's settings
    can make an overwrite replace only the partitions that `x` has.
    """
    if not hasattr(x, "mapInArrow"):
        raise ArgumentError(
            f"`x` must be a Spark DataFrame, not {type(x).__name__}. "
            "For a table in memory, use write_tfrecord()."
        )
    if x.isStreaming:
        raise ArgumentError("`x` is a stream. Use stream_write_tfrecord().")
    with short_errors():
        spark = x.sparkSession
        prepare(spark)
        options = write_options(
            schema_from_spark(x.schema.jsonValue()),
            record_type=record_type,
            mode=mode,
            compression=compression,
            partition_by=partition_by,
            max_records_per_file=max_records_per_file,
            doubles=doubles,
            vectors=vectors,
            write_id=write_id,
        )
        workers, resolver = SparkWorkers(spark, "Writing", progress), spark_resolver(spark)
        options = as_spark_writes(options, resolver.hadoop)
        if is_on_hosts(write_locality):
            write: Write = HostWrite(on_local_disk(path), options, workers)
        else:
            write = Write(resolver.one(path, for_writing=True), options)
            write.stages_summaries = not workers.are_on_driver
        if write.is_wanted():
            with write.transaction:
                tasks = _stage_directly(x, write, workers, resolver)
                if tasks is None:
                    tasks = _stage_through_spark(x, write, workers)
                write.publish_tasks(tasks, workers)


def _stage_directly(
    table: DataFrame, write: Write, workers: SparkWorkers, resolver: Resolver
) -> list[Staged] | None:
    """Read Parquet on the executors. None means that the rows must come through Spark."""
    if (scan := parquet_scan(table)) is None:
        return None
    if scan.rest is not None and not is_worth_joining(scan, write.options.layout):
        return None
    try:
        source = DirectSource.of(scan, write.options.layout, resolver, write.target)
    except NeedsSpark:
        return None
    if scan.rest is None:
        tasks = source.tasks(workers.count, workers.max_task_bytes // 2)
        stage = partial(_stage_unless_unsure, write, source.batches)
        results = workers.map(stage, list(enumerate(tasks)))
    else:
        versions = {split.location: split.version for split in source.splits}
        join = partial(joined_batches, source, resolver, versions)
        stage = partial(_stage_unless_unsure, write, join)
        results = workers.map_partitions(
            tuned_hand_off(scan.rest), lambda rows: stage((partition_number(), rows))
        )
    return None if None in results else [staged for staged in results if staged]


def _stage_unless_unsure(
    write: Write, read: Callable[[Any], Iterable[pa.RecordBatch]], task: tuple[int, Any]
) -> Staged | None:
    number, work = task
    try:
        return write.stage(read(work), number)
    except NeedsSpark:
        return None


def _stage_through_spark(table: DataFrame, write: Write, workers: SparkWorkers) -> list[Staged]:
    # Tasks take columns by position, and Spark stumbles over names with dots or backticks.
    numbered = table.toDF(*(f"c{position}" for position in range(len(table.columns))))
    return workers.map_partitions(
        tuned_hand_off(numbered), lambda rows: write.stage(rows, partition_number())
    )


def partition_number() -> int:
    task = TaskContext.get()
    assert task is not None
    return task.partitionId()


def tuned_hand_off(table: DataFrame) -> DataFrame:
    """Size the batches in which Spark hands rows over, unless the user has. Connect cannot."""
    spark = table.sparkSession
    if not is_classic(spark) or any(
        spark.conf.get(name, None) for name in (_BATCH_BYTES, BATCH_ROWS)
    ):
        return table
    schema = schema_from_spark(table.schema.jsonValue())
    settings = _hand_off_settings(schema, release(spark.version) >= (4, 0))
    return with_settings(table, {name: str(value) for name, value in settings.items()})


def _hand_off_settings(schema: pa.Schema, has_byte_limit: bool) -> dict[str, int]:
    may_be_large = any(pa.types.is_nested(one) or one == pa.binary() for one in schema.types)
    if not has_byte_limit:
        return {BATCH_ROWS: 512 if may_be_large else 2048}
    if may_be_large or len(schema) < _MANY_COLUMNS:
        return {_BATCH_BYTES: 1 << 20}
    # Under a byte limit Spark adds up every column after every row, a third of the time at 40
    # columns. This many rows is half of what its own Parquet reader holds.
    return {_BATCH_BYTES: _UNLIMITED, BATCH_ROWS: 2048}
