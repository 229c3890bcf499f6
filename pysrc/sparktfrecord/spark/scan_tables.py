"""The Spark table for some files, shaped so that Spark's own optimizer can spare work.

Spark moves no filter or choice of columns below `mapInArrow`, but it does below a function in a
`select`. So such a table starts from a row for each group of splits, with its partition's values.
"""

import base64
import heapq
import importlib.util
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import ArrayType

from sparktfrecord.files.partitions import from_texts
from sparktfrecord.files.splits import Split
from sparktfrecord.spark.internals import arrow_function, has_arrow_functions, is_classic
from sparktfrecord.spark.jobs import SparkWorkers, after_task, numbers_in, task_numbers
from sparktfrecord.spark.rows import SparkRows
from sparktfrecord.spark.scan_functions import ColumnReader, chunk_count, read_chunks
from sparktfrecord.spark.session import backquoted
from sparktfrecord.spark.settings import BATCH_ROWS

# Each column is then a function of its own, and a call must return all the rows that it is asked.
_MAX_COLUMNS, _MAX_CALL_BYTES = 128, 64 << 20
_MAX_RANGE = 1 << 16
_SMALL_GROUP_BYTES = 8 << 20
# What Spark's planner counts for each row that a table starts from, at the least.
_NARROW_ROW_BYTES = 2

_has_pandas: weakref.WeakKeyDictionary[SparkSession, bool] = weakref.WeakKeyDictionary()


def scan_table(
    spark: SparkSession,
    rows: SparkRows,
    tasks: list[list[Split]],
    size: int,
    may_prune_columns: bool,
) -> DataFrame:
    """Return the table. `size` is the size in bytes that Spark's planner should assume for it."""
    layout = rows.source.description.layout
    stored = [column.name for column in layout.stored_columns]
    is_partitioned = 0 < len(stored) < len(layout.columns)
    if not tasks:
        return spark.createDataFrame([], rows.spark_schema)
    tasks = _dealt(tasks) if is_partitioned else tasks
    if may_prune_columns and _suits_column_functions(spark, rows, tasks):
        return _by_column(spark, rows, tasks, size)
    if is_partitioned and (has_arrow_functions() or _executors_have_pandas(spark)):
        return _by_chunk(spark, rows, tasks, size)
    # Spark serves equal plans from one cache entry, though the files may since have changed.
    read = partial(_read_numbered, rows, tasks, uuid.uuid4())
    return task_numbers(spark, len(tasks), size // len(tasks)).mapInArrow(read, rows.spark_schema)


def _executors_have_pandas(spark: SparkSession) -> bool:
    """Before Spark 4.1, only pandas can carry arrays to a function in a `select`."""
    if spark not in _has_pandas:
        workers = SparkWorkers(spark, "Checking", progress=False)
        _has_pandas[spark] = all(workers.map(_is_installed, ["pandas"]))
    return _has_pandas[spark]


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _read_numbered(
    rows: SparkRows, tasks: list[list[Split]], nonce: uuid.UUID, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for number in numbers_in(batches):
        yield from rows.read(tasks[number])
    after_task()


def _dealt(tasks: list[list[Split]]) -> list[list[Split]]:
    """Spread each partition over the tasks, so that one which a filter leaves is read by many."""
    dealt: list[list[Split]] = [[] for _ in tasks]
    loads = [(0, number) for number in range(len(tasks))]
    for split in (split for task in tasks for split in task):
        load, number = loads[0]
        dealt[number].append(split)
        heapq.heapreplace(loads, (load + split.size + 1, number))
    return dealt


def _suits_column_functions(spark: SparkSession, rows: SparkRows, tasks: list[list[Split]]) -> bool:
    splits = [split for task in tasks for split in task]
    if not (is_classic(spark) and has_arrow_functions()) or rows.shown.decodes:
        return False
    if len(rows.schema) > _MAX_COLUMNS or any(split.rows is None for split in splits):
        return False
    call_rows = int(spark.conf.get(BATCH_ROWS) or 0)
    row_bytes = max(split.size / (split.rows or 1) for split in splits)
    return 0 < call_rows * row_bytes <= _MAX_CALL_BYTES and all(one.is_size_known for one in splits)


def _by_column(
    spark: SparkSession, rows: SparkRows, tasks: list[list[Split]], size: int
) -> DataFrame:
    """Spark counts out the rows' numbers, and calls a function for each column that it needs."""
    splits = [split for task in tasks for split in task]
    firsts = list(accumulate((split.rows or 0 for split in splits), initial=0))
    table, folders = _groups_table(
        spark, rows, [[[split] for split in task] for task in tasks], size
    )
    bounds, number = _longs(firsts), functions.col("id")
    table = table.select(
        *folders.values(), bounds[number].alias("first"), bounds[number + 1].alias("end")
    )
    # The numbers are made in two steps, since Spark holds a whole sequence in memory.
    starts = functions.expr(f"explode(sequence(first, end - 1, {_MAX_RANGE}))")
    table = table.where("first < end").select(*folders.values(), "end", starts.alias("first"))
    numbers = functions.expr(f"explode(sequence(first, least(first + {_MAX_RANGE}, end) - 1))")
    table = table.select(*folders.values(), numbers.alias("id"))
    stored = rows.select([name for name in rows.schema.names if name not in folders])
    shared, key = spark.sparkContext.broadcast((stored, splits, firsts)), uuid.uuid4().hex

    def column(field: Any) -> Column:
        if field.name in folders:
            return functions.col(folders[field.name])
        return arrow_function(ColumnReader(key, shared, field.name), field.dataType)("id")

    return table.select([column(field).alias(field.name) for field in rows.spark_schema])


def _by_chunk(
    spark: SparkSession, rows: SparkRows, tasks: list[list[Split]], size: int
) -> DataFrame:
    """A function gives each group's rows as a few arrays, which Spark takes apart."""
    grouped = list(map(_groups_of, tasks))
    groups = [group for task in grouped for group in task]
    table, folders = _groups_table(spark, rows, grouped, size)
    counts = _longs([chunk_count(group) for group in groups])[functions.col("id")]
    chunks = functions.explode(functions.sequence(counts - 1, functions.lit(0), functions.lit(-1)))
    table = table.select(*folders.values(), "id", chunks.alias("left"))
    stored = rows.select([name for name in rows.schema.names if name not in folders])
    read = partial(read_chunks, stored, groups, uuid.uuid4())
    arrays = arrow_function(read, ArrayType(stored.spark_schema), is_iterator=True)("id", "left")
    table = table.select(*folders.values(), functions.explode(arrays).alias("row"))
    return table.select(
        [
            functions.col(folders.get(name) or f"row.{backquoted(name)}").alias(name)
            for name in rows.schema.names
        ]
    )


def _groups_of(task: list[Split]) -> list[list[Split]]:
    """Small files of one partition are read together."""
    ends = accumulate(split.size for split in task)
    pairs = zip(task, ends, strict=True)
    alike = groupby(pairs, lambda pair: (pair[0].partition, pair[1] // _SMALL_GROUP_BYTES))
    return [[split for split, _ in group] for _, group in alike]


def _groups_table(
    spark: SparkSession, rows: SparkRows, tasks: list[list[list[Split]]], size: int
) -> tuple[DataFrame, dict[str, str]]:
    """Return a row for each group with its number, and the names there of the partition columns."""
    firsts, task = _longs(list(accumulate(map(len, tasks), initial=0))), functions.col("id")
    table = task_numbers(spark, len(tasks), size // len(tasks), _NARROW_ROW_BYTES)
    table = table.select(
        functions.explode(functions.sequence(firsts[task], firsts[task + 1] - 1)).alias("id")
    )
    partitions = [group[0].partition for own in tasks for group in own]
    folders, columns = dict[str, str](), []
    for field, spark_field in zip(rows.schema, rows.spark_schema, strict=True):
        if field.name in rows.source.description.layout.partition_by:
            texts = _texts(from_texts(field, partitions, []).cast(pa.string()).to_pylist())
            folders[field.name] = f"folder_{len(folders)}"
            columns.append(texts.cast(spark_field.dataType).alias(folders[field.name]))
    return table.select("id", *columns), folders


def _longs(numbers: Sequence[int]) -> Column:
    """Send the numbers as one text that Spark folds into a constant.

    Otherwise each would be a call to the JVM.
    """
    return functions.split(functions.lit(",".join(map(str, numbers))), ",").cast("array<long>")


def _texts(texts: Sequence[str | None]) -> Column:
    """Return the text for each row's `id`."""
    encoded = ("-" if one is None else base64.b64encode(one.encode()).decode() for one in texts)
    own = functions.split(functions.lit(",".join(encoded)), ",")[functions.col("id")]
    return functions.when(own != "-", functions.unbase64(own).cast("string"))
