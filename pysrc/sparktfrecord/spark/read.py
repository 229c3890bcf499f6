"""`spark_read_tfrecord()`."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
from sparktfrecord.spark.session import backquoted, prepare, spark_resolver
from sparktfrecord.spark.worker import after_task
from sparktfrecord.storage.batches import rebatch
from sparktfrecord.storage.dataset import Dataset, open_dataset, report_skipped
from sparktfrecord.storage.locations import Paths
from sparktfrecord.storage.runs import Skipped, Stretch
from sparktfrecord.storage.scan import scan
from sparktfrecord.storage.stretches import divide_shards
from sparktfrecord.storage.table_reader import read_batches

_BATCH_BYTES = 4 << 20


def spark_read_tfrecord(
    spark: SparkSession,
    path: Paths,
    schema: Any = None,
    record_type: str | None = None,
    *,
    name: str | None = None,
    columns: str | Iterable[str] | None = None,
    memory: bool = False,
    on_error: str = "stop",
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
            every record first.
        progress: Show a bar for a long scan. By default, on a terminal only.

    The other arguments are those of `read_tfrecord()`.
    """
    with short_errors():
        prepare(spark)
        workers = SparkWorkers(spark, "Reading", progress)
        resolver = spark_resolver(spark)
        dataset = open_dataset(path, schema, record_type, columns, on_error, resolver, workers)
        reader = TaskReader.of(dataset)
        if dataset.skips_damage:
            kind = dataset.description.layout.record_type
            report_skipped(dataset.skipped or scan(dataset.shards, workers, kind, (), True).skipped)
        tasks = divide_shards(dataset.shards, workers.count, workers.max_task_bytes)

        # Spark serves equal plans from one cache entry, though the files may since have changed.
        read = partial(_read_numbered, reader, tasks, uuid.uuid4())
        table = task_numbers(spark, len(tasks)).mapInArrow(read, reader.spark_schema)
        if memory:
            try:
                workers.run(table.cache().count)
            except BaseException:
                table.unpersist()
                raise
        if name is not None:
            table.createOrReplaceTempView(backquoted(name))
        return table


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

    @staticmethod
    def of(dataset: Dataset) -> "TaskReader":
        layout = dataset.description.layout
        if not layout.columns:
            raise SchemaError(
                f"{dataset.shards[0].location} has no features to make columns of. Give `schema`."
            )
        columns = [
            replace(one, type=nearest_spark_type(one.type, one.name)) for one in layout.columns
        ]
        description = replace(dataset.description, layout=replace(layout, columns=tuple(columns)))
        return TaskReader(description, dataset.skips_damage)

    @property
    def spark_schema(self) -> StructType:
        return StructType.fromJson(schema_to_spark(self.description.layout.schema))

    def batches(self, stretches: list[Stretch]) -> Iterator[pa.RecordBatch]:
        skipped = Skipped() if self.skips_damage else None
        return rebatch(read_batches(self.description, stretches, skipped), _BATCH_BYTES)
