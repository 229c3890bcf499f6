"""`format("tfrecord")` and `format("tfrecords")` on Spark 4, with the JVM connectors' options.

Spark runs these classes in Python workers that have no session, so registering binds into
them a way to its settings.
"""

import inspect
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import datasource
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.types import StructType

from sparktfrecord.arguments import comma_separated, one_or_several
from sparktfrecord.errors import ArgumentError, SetupError

# Our own modules load inside the methods: Spark imports this one when any session starts.

_TASK_BYTES = 128 << 20
_HAS_ARROW_STREAMS = hasattr(datasource, "DataSourceStreamArrowWriter")
_StreamBase: Any = getattr(datasource, "DataSourceStreamArrowWriter", object)


class TFRecordSource(DataSource):
    format_name = "tfrecord"
    registered_settings: ClassVar[dict[str, str] | None] = None
    session_address: ClassVar[str | None] = None

    @classmethod
    def name(cls) -> str:
        return cls.format_name

    def schema(self) -> StructType:
        records, rows = self._open(None)
        self._found = records.description.layout, rows.spark_schema
        self._scanned = {(one.location, one.size): one.split_points for one in records.shards}
        return rows.spark_schema

    def reader(self, schema: StructType) -> "_Reader":
        from sparktfrecord.files.splits import divide
        from sparktfrecord.tfrecord.shards import splits_of

        records, rows = self._open(schema)
        scanned = vars(self).get("_scanned", {})
        for shard in records.shards:
            shard.split_points = shard.split_points or scanned.get((shard.location, shard.size), ())
        return _Reader(rows, divide(splits_of(records.shards), pa.cpu_count(), _TASK_BYTES) or [[]])

    def _open(self, schema: StructType | None) -> tuple[Any, Any]:
        """Return the files' source, and their rows for Spark."""
        from sparktfrecord.sources.filtered import filtered
        from sparktfrecord.sources.opening import Reading
        from sparktfrecord.spark.rows import SparkRows, as_spark_reads, open_for_spark
        from sparktfrecord.spark.source_options import refuse_zoned_filter

        options = self.options
        if "paths" in options:
            paths = json.loads(options["paths"]) + ([options["path"]] if "path" in options else [])
        else:
            paths = [self._path()]
        # Spark's types do not say that a column holds tensors, or which others a filter needs.
        found, spark_schema = vars(self).get("_found", (None, None))
        reading = Reading(
            found if schema and schema == spark_schema else schema or options.get("schema"),
            options.get("recordType"),
            schema.names if schema else comma_separated(options.get("columns")),
            filter=options.get("filter"),
            split=one_or_several(options.get("split")),
            resolver=self._resolver(),
        )
        records = open_for_spark(
            paths, as_spark_reads(reading, None), options.get("pathGlobFilter", "*")
        )
        refuse_zoned_filter(reading.filter, records.schema)
        source = filtered(records, reading.filter).select(reading.chosen or records.schema.names)
        return records, SparkRows.of(source)

    def writer(self, schema: StructType, overwrite: bool) -> "_Writer":
        return _Writer(self._begun(schema, overwrite, None))

    def streamWriter(self, schema: StructType, overwrite: bool) -> "_StreamWriter":
        if overwrite:
            raise ArgumentError('A stream can only append to TFRecord. Use outputMode("append").')
        if not _HAS_ARROW_STREAMS:
            raise SetupError(
                'writeStream.format("tfrecord") needs Spark 4.1. Use stream_write_tfrecord().'
            )
        # Only tasks are told the query's ID, and only the commit the batch's number.
        return _StreamWriter(self._begun(schema, overwrite, ("", 0)))

    def _begun(self, schema: StructType, overwrite: bool, write_id: Any) -> Any:
        from sparktfrecord.schema.spark_types import schema_from_spark
        from sparktfrecord.spark.host_disks import is_on_hosts, on_local_disk
        from sparktfrecord.spark.settings import as_spark_writes
        from sparktfrecord.tfrecord.write import Write
        from sparktfrecord.tfrecord.write_options import write_options

        given, resolver = self.options, self._resolver()
        options = write_options(
            schema_from_spark(schema.jsonValue()),
            record_type=given.get("recordType", "Example"),
            mode="overwrite" if overwrite else "append",
            compression=given.get("codec") or given.get("compression"),
            partition_by=comma_separated(given.get("partitionBy")),
            max_records_per_file=None,
            doubles=given.get("doubles", "check"),
            vectors=given.get("vectors", "dense"),
        )
        options = as_spark_writes(options, resolver.hadoop)
        is_sure = resolver.is_current or "partitionOverwriteMode" in given
        options = replace(
            options,
            is_unsure_of_mode=bool(options.layout.partition_by) and not is_sure,
            write_id=write_id,
        )
        if is_on_hosts(given.get("writeLocality", "distributed")):
            write = Write(on_local_disk(self._path()), options)
        else:
            write = Write(resolver.one(self._path(), for_writing=True), options)
        write.stages_summaries = True
        write.is_wanted()
        write.transaction.begin()
        return write

    def _path(self) -> str:
        if "path" not in self.options:
            raise ArgumentError(
                "No path is given. Pass one to load() or save(). In SQL use CREATE TEMPORARY VIEW, "
                "since Spark keeps a catalog table's options from a Python data source."
            )
        return str(self.options["path"])

    def _resolver(self) -> Any:
        from sparktfrecord.spark.source_options import SourceResolver, check_options

        check_options(self.options)
        return SourceResolver(self.options, self.registered_settings, self.session_address)


@dataclass
class _Reader(DataSourceReader):
    """It takes no filters from Spark, which would keep one query's pruning for the next."""

    rows: Any
    tasks: list[Any]

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(number) for number in range(len(self.tasks))]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        from pyspark.sql.pandas.types import to_arrow_schema

        # Newer versions compare each batch with their own spelling of the schema, and need a zone.
        has_zone = "timezone" in inspect.signature(to_arrow_schema).parameters
        zone: Any = {"timezone": "UTC"} if has_zone else {}
        expected = to_arrow_schema(self.rows.spark_schema, **zone)
        for batch in self.rows.read(self.tasks[partition.value]):
            yield batch if batch.schema == expected else batch.cast(expected)


@dataclass
class _Message(WriterCommitMessage):
    staged: Any
    # From a stream's task: the write that it has staged for, and the query's ID.
    table_write: Any = None
    query: str | None = None


@dataclass
class _Writer(DataSourceArrowWriter):
    table_write: Any

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Message:
        from sparktfrecord.spark.write import partition_number

        return _Message(self.table_write.stage(iterator, partition_number()))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        try:
            tasks = [message.staged for message in messages if isinstance(message, _Message)]
            self.table_write.publish_tasks(tasks)
        finally:
            self.abort(messages)

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self.table_write.transaction.abort()


@dataclass
class _StreamWriter(_StreamBase):
    """Spark makes one for each batch's tasks, and another for its commit."""

    table_write: Any

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Message:
        from sparktfrecord.spark.settings import QUERY_ID

        task = TaskContext.get()
        assert task is not None
        staged = self.table_write.stage(iterator, task.partitionId())
        return _Message(staged, self.table_write, task.getLocalProperty(QUERY_ID))

    def commit(self, messages: list[Any], batchId: int) -> None:
        try:
            if messages:
                write = messages[0].table_write
                write.options = replace(write.options, write_id=(messages[0].query, batchId))
                write.publish_tasks([message.staged for message in messages])
        finally:
            self.abort(messages, batchId)

    def abort(self, messages: list[Any], batchId: int) -> None:
        for one in (*list(filter(None, messages))[:1], self):
            one.table_write.transaction.abort()
