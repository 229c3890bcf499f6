"""A Spark table as a source of batches, by way of a cache of TFRecord files."""

import contextlib
import os
import tempfile
import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from sparktfrecord.errors import ArgumentError, PathError
from sparktfrecord.schema.spark_types import lenient_schema_from_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.session import backquoted, runs_on_driver, spark_resolver
from sparktfrecord.spark.write import spark_write_tfrecord
from sparktfrecord.storage.locations import Location, PathLike
from sparktfrecord.training.source import Shape, Source, Table
from sparktfrecord.training.tfrecord_source import TFRecordSource


class SparkSource(Source):
    """Every source writes a cache of its own, so none can be stale."""

    def __init__(self, table: DataFrame, cache_dir: PathLike | None, **writing: Any) -> None:
        self._table, self._writing = table, writing
        spark = table.sparkSession
        if cache_dir is None:
            if not runs_on_driver(spark):
                raise ArgumentError(
                    "On a cluster, `cache_dir` must name a folder that the executors and this "
                    "machine all reach, such as one on S3 or a shared disk."
                )
            cache_dir = f"file://{tempfile.gettempdir()}"
        folder, mark, query = os.fspath(cache_dir).partition("?")
        self._cache = f"{folder.rstrip('/')}/sparktfrecord-cache-{uuid.uuid4().hex}{mark}{query}"
        with short_errors():
            self._resolver = spark_resolver(spark)
            self.schema = lenient_schema_from_spark(table.schema.jsonValue())

    def open(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Table:
        spark_write_tfrecord(
            self._table.select(*map(backquoted, columns)), self._cache, **self._writing
        )
        # Datasets keep their source alive, so this runs when the last is dropped, or at exit.
        weakref.finalize(self, _remove, self._resolver.one(self._cache))
        self._cached = TFRecordSource(self._cache, self._resolver)
        return self._cached.open(columns, shaped)

    def distinct(self, column: str) -> pa.Array:
        return self._cached.distinct(column)


def _remove(cache: Location) -> None:
    with contextlib.suppress(PathError):
        cache.delete(is_folder=True)
