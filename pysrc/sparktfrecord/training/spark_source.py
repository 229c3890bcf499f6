"""A Spark table as a source of batches, by way of a cache of TFRecord files."""

import contextlib
import os
import tempfile
import uuid
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame

from sparktfrecord.errors import ArgumentError, PathError
from sparktfrecord.schema.spark_types import lenient_schema_from_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.session import backquoted, runs_on_driver
from sparktfrecord.spark.settings import spark_resolver
from sparktfrecord.spark.write import spark_write_tfrecord
from sparktfrecord.storage.locations import Location
from sparktfrecord.storage.uris import PathLike
from sparktfrecord.storage.write_options import Doubles, doubles_by_column
from sparktfrecord.training.source import Shape, Source, Table
from sparktfrecord.training.tfrecord_source import TFRecordSource


class SparkSource(Source):
    """Every source writes a cache of its own, so none can be stale."""

    def __init__(
        self, table: DataFrame, cache_dir: PathLike | None, doubles: Doubles, progress: bool | None
    ) -> None:
        self._table, self._doubles, self._progress = table, doubles, progress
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
        cache = self._resolver.one(self._cache, for_writing=True)
        # Datasets keep their source alive, so this runs when the last is dropped, or at exit.
        weakref.finalize(self, _remove, cache)
        if cache.is_local:
            with cache.explained("create"):
                Path(cache.path).mkdir(mode=0o700, parents=True)
        doubles = doubles_by_column(self._doubles, self.schema.names)
        spark_write_tfrecord(
            self._table.select(*map(backquoted, columns)),
            self._cache,
            doubles={name: doubles[name] for name in columns},
            progress=self._progress,
        )
        self._cached = TFRecordSource(self._cache, self._resolver)
        return self._cached.open(columns, shaped)

    def distinct(self, column: str) -> pa.Array:
        return self._cached.distinct(column)


def _remove(cache: Location) -> None:
    with contextlib.suppress(PathError):
        cache.delete(is_folder=True)
