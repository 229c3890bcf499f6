"""`format("tfrecord")` and `format("tfrecords")` on Spark 4, with the JVM connectors' options.

Spark runs these classes in Python workers that have no session, so the Hadoop settings
that they need are bound into them when they are registered.
"""

import inspect
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

import pyarrow as pa
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.types import StructType

from sparktfrecord.arguments import comma_separated
from sparktfrecord.errors import ArgumentError

# Our own modules load inside the methods: Spark imports this one when any session starts.

_TASK_BYTES = 128 << 20


class TFRecordSource(DataSource):
    format_name = "tfrecord"
    hadoop_settings: ClassVar[dict[str, str] | None] = None

    @classmethod
    def name(cls) -> str:
        return cls.format_name

    def schema(self) -> StructType:
        from sparktfrecord.spark.read import TaskReader

        dataset = self._open(None)
        self._splits = {(shard.location, shard.size): shard.splits for shard in dataset.shards}
        return TaskReader.of(dataset).spark_schema

    def reader(self, schema: StructType) -> "_Reader":
        from sparktfrecord.spark.read import TaskReader
        from sparktfrecord.storage.stretches import divide_shards

        dataset, scanned = self._open(schema), vars(self).get("_splits", {})
        for shard in dataset.shards:
            shard.splits = shard.splits or scanned.get((shard.location, shard.size), ())
        tasks = divide_shards(dataset.shards, pa.cpu_count(), _TASK_BYTES)
        return _Reader(TaskReader.of(dataset), tasks)

    def _open(self, schema: StructType | None) -> Any:
        from sparktfrecord.storage.dataset import open_dataset

        options = self.options
        if "paths" in options:
            paths = json.loads(options["paths"]) + ([options["path"]] if "path" in options else [])
        else:
            paths = [self._path()]
        return open_dataset(
            paths,
            schema or options.get("schema"),
            options.get("recordType"),
            schema.names if schema else comma_separated(options.get("columns")),
            resolver=self._resolver(),
        )

    def writer(self, schema: StructType, overwrite: bool) -> "_Writer":
        from sparktfrecord.schema.spark_types import schema_from_spark
        from sparktfrecord.spark.host_disks import is_on_hosts, on_local_disk
        from sparktfrecord.storage.commit import Write
        from sparktfrecord.storage.write_options import write_options

        given = self.options
        most: Any = given.get("maxRecordsPerFile", "0")
        options = write_options(
            schema_from_spark(schema.jsonValue()),
            record_type=given.get("recordType", "Example"),
            mode="overwrite" if overwrite else "append",
            compression=given.get("codec") or given.get("compression"),
            partition_by=comma_separated(given.get("partitionBy")),
            max_records_per_file=(int(most) or None) if most.isdecimal() else most,
            doubles=given.get("doubles", "check"),
            vectors=given.get("vectors", "dense"),
        )
        is_local = is_on_hosts(given.get("writeLocality", "distributed"))
        write = Write(
            on_local_disk(self._path()) if is_local else self._resolver().one(self._path()), options
        )
        write.is_wanted()
        return _Writer(write.__enter__())

    def _path(self) -> str:
        if "path" not in self.options:
            raise ArgumentError(
                "No path is given. Pass one to load() or save(). In SQL use CREATE TEMPORARY VIEW, "
                "since Spark keeps a catalog table's options from a Python data source."
            )
        return str(self.options["path"])

    def _resolver(self) -> Any:
        from sparktfrecord.storage.locations import Resolver

        settings = _core_site() if self.hadoop_settings is None else self.hadoop_settings
        return Resolver(lambda name: self.options.get(name) or settings.get(name))


def _core_site() -> Mapping[str, str]:
    """Hadoop's own settings, for a source that Spark found by itself."""
    folder = os.environ.get("HADOOP_CONF_DIR")
    if not folder or not (file := Path(folder, "core-site.xml")).is_file():
        return {}
    properties = ElementTree.parse(file).iter("property")
    return {
        one.findtext("name", "").strip(): one.findtext("value", "").strip() for one in properties
    }


@dataclass
class _Reader(DataSourceReader):
    task_reader: Any
    tasks: list[Any]

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(number) for number in range(len(self.tasks))]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        from pyspark.sql.pandas.types import to_arrow_schema

        # Newer versions compare each batch with their own spelling of the schema, and need a zone.
        has_zone = "timezone" in inspect.signature(to_arrow_schema).parameters
        zone: Any = {"timezone": "UTC"} if has_zone else {}
        expected = to_arrow_schema(self.task_reader.spark_schema, **zone)
        for batch in self.task_reader.batches(self.tasks[partition.value]):
            yield batch if batch.schema == expected else batch.cast(expected)


@dataclass
class _Message(WriterCommitMessage):
    staged: Any


@dataclass
class _Writer(DataSourceArrowWriter):
    transaction: Any

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Message:
        return _Message(self.transaction.stage(iterator))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        try:
            tasks = [message.staged for message in messages if isinstance(message, _Message)]
            self.transaction.publish_tasks(tasks)
        finally:
            self.abort(messages)

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self.transaction.__exit__(None, None, None)
