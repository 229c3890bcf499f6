"""`spark_read_tfrecord()`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparktfrecord.arguments import count
from sparktfrecord.files.uris import Paths
from sparktfrecord.sources.filtered import filtered
from sparktfrecord.sources.opening import Reading
from sparktfrecord.sources.pruning import filter_columns
from sparktfrecord.sources.tfrecord import (
    TFRecordSource,
)
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.host_disks import require_shared
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.rows import SparkRows, as_spark_reads, open_for_spark
from sparktfrecord.spark.scan_functions import MAX_DEFLATE_RATIO
from sparktfrecord.spark.scan_tables import scan_table
from sparktfrecord.spark.session import backquoted, prepare
from sparktfrecord.spark.settings import (
    spark_resolver,
)
from sparktfrecord.tfrecord.scan import scan
from sparktfrecord.tfrecord.shards import splits_of

_UTC = ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")


def spark_read_tfrecord(
    spark: SparkSession,
    path: Paths,
    schema: Any = None,
    record_type: str | None = None,
    *,
    name: str | None = None,
    columns: str | Iterable[str] | None = None,
    filter: Any = None,
    split: str | Iterable[str] | None = None,
    decode: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
    repartition: int = 0,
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
        columns: The columns to read. A later `select()` spares the others only from Spark 4.1.
        filter: As in `read_tfrecord()`. Unlike a later `where()`, which spares only partitions,
            it also skips shards by their ranges of values.
        repartition: Shuffle the rows into this many partitions. With 0 they stay as read.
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
        is_in_utc = spark.conf.get("spark.sql.session.timeZone") in _UTC or not isinstance(
            filter, str
        )
        options: dict[str, Any] = {
            "resolver": spark_resolver(spark),
            "workers": workers,
            "is_in_utc": is_in_utc,
        }
        reading = as_spark_reads(
            Reading(schema, record_type, columns, filter=filter, split=split, **options), on_error
        )
        source = open_for_spark(path, reading)
        require_shared((split.location for split in source.splits), workers)
        table = _table(spark, source, reading, decode, shapes, memory)
        if count("repartition", repartition, minimum=0):
            table = table.repartition(int(repartition))
        if memory:
            try:
                workers.run(table.cache().count)
            except BaseException:
                table.unpersist()
                raise
        if name is not None:
            table.createOrReplaceTempView(backquoted(name))
        return table


def _table(
    spark: SparkSession,
    source: TFRecordSource,
    reading: Reading,
    decode: Mapping[str, Any] | None,
    shapes: Mapping[str, Any] | None,
    is_cached: bool,
) -> DataFrame:
    workers, layout = reading.workers, source.description.layout
    assert workers is not None
    if source.skips_damage:
        (
            source.skipped or scan(source.shards, workers, layout.record_type, (), True).skipped
        ).report()
        source = replace(source, splits=splits_of(source.shards))
    chosen = list(reading.chosen or source.schema.names)
    # Spark judges SQL itself, in its own time zone and with all its functions.
    is_sql = isinstance(reading.filter, str)
    tested = filter_columns(reading.filter, source.schema.names) if is_sql else []
    rows = source if is_sql else filtered(source, reading.filter)
    is_counted = rows is source and not (source.skips_damage or source.skips_missing)
    table = scan_table(
        spark,
        SparkRows.of(rows.select(list(dict.fromkeys(chosen + tested))), decode, shapes),
        source.tasks(workers.count, workers.max_task_bytes),
        _size_in_spark(source),
        # If all the columns are wanted anyway, one function for them all is quicker.
        is_counted and not is_cached and reading.chosen is None,
    )
    return table.where(reading.filter).select(*map(backquoted, chosen)) if is_sql else table


def _size_in_spark(source: TFRecordSource) -> int:
    """Err on the large side, since a table that seems small is broadcast."""
    splits = source.splits
    unpacked = sum(one.size * (1 if one.is_size_known else MAX_DEFLATE_RATIO) for one in splits)
    return max(unpacked, source.rows * 8 * (1 + len(source.schema)))
