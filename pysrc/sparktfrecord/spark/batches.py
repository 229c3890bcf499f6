"""`spark_batches()`: a Spark table as training input, by way of a cache of TFRecord files."""

import contextlib
import os
import tempfile
import uuid
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from sparktfrecord.errors import ArgumentError, PathError
from sparktfrecord.features.options import Names
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import PathLike, local_uri
from sparktfrecord.schema.spark_types import lenient_schema_from_spark
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.opening import open_tfrecord
from sparktfrecord.sources.source import Source
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.session import backquoted, runs_on_driver
from sparktfrecord.spark.settings import spark_resolver
from sparktfrecord.spark.sides import holds
from sparktfrecord.spark.write import spark_write_tfrecord
from sparktfrecord.tfrecord.write_options import Doubles, doubles_by_column
from sparktfrecord.training.assembly import batches
from sparktfrecord.training.batches import given_options
from sparktfrecord.training.options import shows_options

_HELD_OUT = "sparktfrecord_held_out"


@shows_options
def spark_batches(
    x: Any,
    batch_size: int = 32,
    features: Names = None,
    label: Names = None,
    shuffle: bool | None = None,
    seed: int | None = None,
    *,
    cache_dir: PathLike | None = None,
    doubles: Doubles = "check",
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Turn a Spark table into batches that are ready for `fit()`.

    The chosen columns are written once, now, to a cache of their own. It is removed when the
    datasets are no longer in use, or at exit.

    Args:
        x: A Spark DataFrame.
        cache_dir: A folder that the executors and this machine all reach. Spark's local mode
            needs none.
        doubles, progress: As for `spark_write_tfrecord()`.

    The other arguments are those of `tfrecord_batches()`.
    """
    given = given_options(batch_size, features, label, shuffle, seed, options)
    return batches(SparkTable(x, cache_dir, doubles, progress), given)


class SparkTable:
    """Each one writes a cache of its own, so none can be stale."""

    paths = row_filter = filesystem = None
    choice = ""
    added_columns: tuple[str, ...] = ()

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
            cache_dir = local_uri(tempfile.gettempdir())
        folder, mark, query = os.fspath(cache_dir).partition("?")
        self._cache = f"{folder.rstrip('/')}/sparktfrecord-cache-{uuid.uuid4().hex}{mark}{query}"
        with short_errors():
            self._resolver = spark_resolver(spark)
            self.schema = lenient_schema_from_spark(table.schema.jsonValue())

    def condition(self, given: Any) -> Condition:
        """Spark works it out, as one more column of the cache."""
        with short_errors():
            self._table = self._table.withColumn(_HELD_OUT, holds(given))
        return Condition("validation", pc.field(_HELD_OUT), pa.schema({_HELD_OUT: pa.bool_()}))

    def whole(self, prepared: Source) -> Source:
        return prepared.select([name for name in prepared.schema.names if name != _HELD_OUT])

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source:
        cache = self._resolver.one(self._cache, for_writing=True)
        # Datasets keep this table alive, so this runs when the last is dropped, or at exit.
        weakref.finalize(self, _remove, cache)
        if cache.is_local:
            with cache.explained("create"):
                Path(cache.path).mkdir(mode=0o700, parents=True)
        doubles = doubles_by_column(self._doubles, self.schema.names)
        spark_write_tfrecord(
            self._table.select(*map(backquoted, columns)),
            self._cache,
            doubles={name: doubles[name] for name in columns if name != _HELD_OUT},
            progress=self._progress,
        )
        return open_tfrecord(self._cache, resolver=self._resolver).prepared(columns, shaped)


def _remove(cache: Location) -> None:
    with contextlib.suppress(PathError):
        cache.delete(is_folder=True)
