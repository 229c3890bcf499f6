"""The rows of a Spark table that lie on one side of a validation split."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window, functions
from pyspark.sql.types import AtomicType, LongType, StructField, StructType

from sparktfrecord.arguments import require_known
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.row_hashes import row_hashes
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.session import backquoted, prepare
from sparktfrecord.training.loader import Side
from sparktfrecord.training.sides import HashSplit


def holds(condition: Any) -> Any:
    """Return a column that is true where a condition is, and false where it is false or null."""
    if not isinstance(condition, str) and not hasattr(condition, "eqNullSafe"):
        raise ArgumentError("For a Spark table, a condition must be SQL text or a Spark column.")
    column = functions.expr(condition) if isinstance(condition, str) else condition
    return functions.when(column, True).otherwise(False)


def rows_on_side(table: DataFrame, side: Side, columns: Sequence[str]) -> DataFrame:
    with short_errors():
        if side.row_filter is not None:
            table = table.where(holds(side.row_filter))
        if isinstance(side.splitter, HashSplit):
            table = _by_hash(table, side.splitter, side.is_held_out)
        elif side.splitter is not None:
            table = table.where(holds(side.splitter.given) == side.is_held_out)
        return table.select(*map(backquoted, columns)) if columns else table


def _by_hash(table: DataFrame, split: HashSplit, is_held_out: bool) -> DataFrame:
    require_known("batches", split.columns, table.columns)
    prepare(table.sparkSession)
    numbered = table.toDF(*(f"c{position}" for position in range(len(table.columns))))
    positions = list(map(table.columns.index, split.columns))
    schema = StructType([*numbered.schema.fields, StructField("hash", LongType())])
    hashed = numbered.mapInArrow(partial(_with_hashes, positions), schema)
    # Rows that the split cannot tell apart are ordered by their other values, so that each has
    # the same side in every query.
    plain = [one.name for one in numbered.schema if isinstance(one.dataType, AtomicType)]
    alike = Window.partitionBy("hash").orderBy(*plain, "hash")
    repeats = functions.lit(0) if split.keeps_groups else functions.row_number().over(alike) - 1
    keep = partial(_on_side, split, is_held_out)
    return (
        hashed.withColumn("repeats", repeats).mapInArrow(keep, numbered.schema).toDF(*table.columns)
    )


def _with_hashes(
    positions: list[int], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.append_column("hash", pa.array(row_hashes(batch.select(positions))))


def _on_side(
    split: HashSplit, is_held_out: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        held_out = split.draws(np.array(batch["hash"]), np.array(batch["repeats"])) < np.uint64(
            split.bound or 0
        )
        yield batch.drop_columns(["hash", "repeats"]).filter(held_out == is_held_out)
