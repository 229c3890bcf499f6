"""The size of the Arrow batches in which Spark hands rows to Python."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import SparkSession

from sparktfrecord.spark.versions import release

_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_UNLIMITED = 2**31 - 1
_MANY_COLUMNS = 16


@contextlib.contextmanager
def tuned_hand_off(spark: SparkSession, schema: pa.Schema) -> Iterator[None]:
    """For a while, size batches for a table of `schema`, unless the user has chosen a size."""
    is_chosen = any(spark.conf.get(name, None) is not None for name in (_BYTES, _ROWS))
    settings = {} if is_chosen else _settings(schema, release(spark.version) >= (4, 0))
    for name, value in settings.items():
        spark.conf.set(name, str(value))
    try:
        yield
    finally:
        for name in settings:
            spark.conf.unset(name)


def _settings(schema: pa.Schema, has_byte_limit: bool) -> dict[str, int]:
    may_be_large = any(pa.types.is_nested(one) or one == pa.binary() for one in schema.types)
    if not has_byte_limit:
        return {_ROWS: 512 if may_be_large else 2048}
    if may_be_large or len(schema) < _MANY_COLUMNS:
        return {_BYTES: 1 << 20}
    # Under a byte limit Spark adds up every column after every row, a third of the time at 40
    # columns. This many rows is half of what its own Parquet reader holds.
    return {_BYTES: _UNLIMITED, _ROWS: 2048}
