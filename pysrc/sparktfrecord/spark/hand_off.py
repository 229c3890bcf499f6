"""The size of the Arrow batches in which Spark hands rows to Python."""

import pyarrow as pa
from pyspark.sql import DataFrame

from sparktfrecord.schema.spark_types import schema_from_spark
from sparktfrecord.spark.internals import is_classic, with_settings
from sparktfrecord.spark.versions import release

_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_UNLIMITED = 2**31 - 1
_MANY_COLUMNS = 16


def tuned_hand_off(table: DataFrame) -> DataFrame:
    """Size the table's batches, unless the user has chosen a size. Spark Connect cannot."""
    spark = table.sparkSession
    if not is_classic(spark) or any(spark.conf.get(name, None) for name in (_BYTES, _ROWS)):
        return table
    schema = schema_from_spark(table.schema.jsonValue())
    settings = _settings(schema, release(spark.version) >= (4, 0))
    return with_settings(table, {name: str(value) for name, value in settings.items()})


def _settings(schema: pa.Schema, has_byte_limit: bool) -> dict[str, int]:
    may_be_large = any(pa.types.is_nested(one) or one == pa.binary() for one in schema.types)
    if not has_byte_limit:
        return {_ROWS: 512 if may_be_large else 2048}
    if may_be_large or len(schema) < _MANY_COLUMNS:
        return {_BYTES: 1 << 20}
    # Under a byte limit Spark adds up every column after every row, a third of the time at 40
    # columns. This many rows is half of what its own Parquet reader holds.
    return {_BYTES: _UNLIMITED, _ROWS: 2048}
