"""`stream_write_tfrecord()`."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from sparktfrecord.arguments import names
from sparktfrecord.errors import ArgumentError, SetupError
from sparktfrecord.files.uris import PathLike
from sparktfrecord.schema.spark_types import schema_from_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import is_classic
from sparktfrecord.spark.register import spark_register_tfrecord
from sparktfrecord.spark.session import prepare
from sparktfrecord.spark.settings import QUERY_ID, spark_resolver
from sparktfrecord.spark.write import spark_write_tfrecord
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import APPEND, Doubles, write_options


def stream_write_tfrecord(
    x: DataFrame,
    path: PathLike,
    checkpoint: PathLike,
    *,
    trigger: str | Mapping[str, Any] | None = None,
    record_type: str = "Example",
    compression: str | None = None,
    partition_by: str | Iterable[str] | None = None,
    max_records_per_file: int | None = None,
    doubles: Doubles = "check",
    vectors: str = "dense",
    name: str | None = None,
) -> Any:
    """Start appending a Spark stream to a folder of TFRecord shards, each row exactly once.

    Args:
        x: A streaming Spark DataFrame.
        path: A folder.
        checkpoint: Where Spark keeps the stream's progress. To carry on after a stop or a kill,
            start it again with the same one.
        trigger: The time between batches, such as "1 minute", or the arguments of Spark's
            `trigger()`, such as `{"availableNow": True}`. By default each follows the last at once.
        name: The query's name.

    The other arguments are those of `write_tfrecord()`.

    Returns:
        Spark's `StreamingQuery`.
    """
    if not getattr(x, "isStreaming", False):
        raise ArgumentError("`x` must be a Spark stream. For a table, use spark_write_tfrecord().")
    timing = {"processingTime": trigger} if isinstance(trigger, str) else dict(trigger or {})
    if not timing.keys() <= {"processingTime", "availableNow", "once"}:
        raise ArgumentError("`trigger` must be processingTime, availableNow or once.")
    options: dict[str, Any] = {
        "record_type": record_type,
        "mode": APPEND,
        "compression": compression,
        "partition_by": names("partition_by", partition_by),
        "max_records_per_file": max_records_per_file,
        "doubles": doubles,
        "vectors": vectors,
    }
    with short_errors():
        prepare(spark := x.sparkSession)
        # Check the options here, so that a mistake shows now and not in the first batch.
        checked = write_options(schema_from_spark(x.schema.jsonValue()), **options)
        Write(spark_resolver(spark).one(path, for_writing=True), checked).is_wanted()
        writer = x.writeStream.option("checkpointLocation", os.fspath(checkpoint))
        writer = writer.trigger(**timing) if timing else writer
        writer = writer.queryName(name) if name else writer
        if is_classic(spark):
            return writer.foreachBatch(partial(_append, path, options)).start()
        _require_installed(spark)
        spark_register_tfrecord(spark)
        return writer.format("tfrecord").options(**_for_source(options)).start(os.fspath(path))


def _require_installed(spark: Any) -> None:
    """Connect gives a stream's tasks none of the files that a session has sent."""

    def look(_: Any) -> Iterator[pa.RecordBatch]:
        command = [sys.executable, "-c", "import sparktfrecord"]
        status = subprocess.run(command, capture_output=True, check=False).returncode
        yield pa.record_batch({"status": [status]})

    if spark.range(1, numPartitions=1).mapInArrow(look, "status long").head().status:
        raise SetupError(
            "Spark Connect cannot send this package to a stream's tasks. Install the sparktfrecord "
            "wheel in the Python of the server and its executors."
        )


def _append(path: PathLike, options: dict[str, Any], batch: DataFrame, number: int) -> None:
    """The query's ID is kept in its checkpoint, so a new checkpoint starts a new count."""
    query = batch.sparkSession.sparkContext.getLocalProperty(QUERY_ID)
    spark_write_tfrecord(batch, path, **options, write_id=(str(query), number), progress=False)


def _for_source(options: dict[str, Any]) -> dict[str, Any]:
    doubles = options["doubles"]
    spelled = {
        "recordType": options["record_type"],
        "codec": options["compression"],
        "partitionBy": ",".join(options["partition_by"]),
        "maxRecordsPerFile": options["max_records_per_file"],
        "doubles": doubles
        if isinstance(doubles, str)
        else ",".join(map("=".join, doubles.items())),
        "vectors": options["vectors"],
    }
    return {name: value for name, value in spelled.items() if value}
