"""Running a function in each task of a Spark job, with progress and a clean cancel."""

import contextlib
import functools
import gc
import pickle
import sys
import time
import uuid
import zipimport
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BinaryType, StructField, StructType

from sparktfrecord.progress import progress_bar
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import is_classic, scala_context
from sparktfrecord.spark.session import parallelism, prepare, runs_on_driver
from sparktfrecord.threads import Workers, in_background

Task = TypeVar("Task")
Result = TypeVar("Result")

_POLL_SECONDS = 0.2
_CANCEL_POLLS = 150
_MERGING_TASKS = 8
# With this column, the planner counts 508 bytes for a row.
_PADDING = f"STRUCT<{', '.join(f'b{number}: BINARY' for number in range(10))}>"
_PADDED_ROW_BYTES = 508
# Spark counts through the dropped rows, at about a nanosecond each.
# A table below this size may as well be broadcast.
_SMALL_TABLE_BYTES = 1 << 16
_MAX_PADDING_SHIFT = 22
_RESULTS = StructType([StructField("result", BinaryType())])


class SparkWorkers(Workers):
    max_task_bytes = 512 << 20

    def __init__(self, spark: SparkSession, label: str, progress: bool | None) -> None:
        self._spark, self._label, self._progress = spark, label, progress
        self.are_on_driver = runs_on_driver(spark)

    @property
    def count(self) -> int:
        return parallelism(self._spark)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        numbers = task_numbers(self._spark, len(tasks))
        return self.map_partitions(numbers, partial(_run_numbered, function, tasks))

    def map_partitions(
        self, table: DataFrame, function: Callable[[Iterator[pa.RecordBatch]], Result]
    ) -> list[Result]:
        """Return what `function` gives for each partition: once each, whatever Spark retries."""
        with short_errors():
            prepare(self._spark)
            rows = self.run(table.mapInArrow(partial(_as_row, function), _RESULTS).collect)
        return [pickle.loads(row[0]) for row in rows]

    def reduce(
        self,
        table: DataFrame,
        function: Callable[[Iterator[pa.RecordBatch]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result | None:
        """Merge what `function` gives for each partition: on executors, so that few come here."""
        with short_errors():
            prepare(self._spark)
            results = table.mapInArrow(partial(_as_row, function), _RESULTS)
            gathered = results.repartition(min(_MERGING_TASKS, self.count))
        parts = self.map_partitions(gathered, lambda rows: _merged(merge, _unpickled(rows)))
        return _merged(merge, (part for part in parts if part is not None))

    def run(self, action: Callable[[], Result]) -> Result:
        """Run a Spark action on another thread, so that this one can see an interrupt."""
        spark, tag = self._spark, f"sparktfrecord-{uuid.uuid4().hex}"
        context = scala_context(spark) if is_classic(spark) else None
        # The caller's job group and scheduler pool, which belong to its thread.
        properties = context.getLocalProperties().clone() if context else None

        def work() -> Result:
            if context:
                context.setLocalProperties(properties)
            (context.addJobTag if context else spark.addTag)(tag)
            return action()

        outcome = in_background(work)
        try:
            with progress_bar(self._label, "tasks", None, self._progress) as bar:
                while not wait([outcome], _POLL_SECONDS).done:
                    self._show_progress(tag, bar)
        except BaseException:
            self._cancel(tag, outcome)
            raise
        finally:
            if not outcome.done() or outcome.exception():
                self._await_stopped_tasks(tag)
        return outcome.result()

    def _cancel(self, tag: str, outcome: Future[Any]) -> None:
        spark = self._spark
        cancel = spark.sparkContext.cancelJobsWithTag if is_classic(spark) else spark.interruptTag
        # Again and again, since the job may not have been submitted yet.
        for _ in range(_CANCEL_POLLS):
            cancel(tag)
            if wait([outcome], _POLL_SECONDS).done:
                return

    def _await_stopped_tasks(self, tag: str) -> None:
        """Tasks outlive their failed job by a moment, and could write after the clean-up."""
        with contextlib.suppress(Py4JError, ConnectionError):
            for _ in range(_CANCEL_POLLS):
                if not any(stage.numActiveTasks for stage in self._stages(tag)):
                    return
                time.sleep(_POLL_SECONDS)

    def _show_progress(self, tag: str, bar: Any) -> None:
        if not bar.disable:
            # An interrupt in the middle of a call to the JVM can leave the session hanging.
            stages = in_background(partial(self._stages, tag)).result()
            bar.total = sum(stage.numTasks for stage in stages) or None
            bar.update(sum(stage.numCompletedTasks for stage in stages) - bar.n)

    def _stages(self, tag: str) -> list[Any]:
        """A Connect client cannot ask."""
        if not is_classic(self._spark):
            return []
        tracker = self._spark.sparkContext.statusTracker()
        jobs = map(
            tracker.getJobInfo, scala_context(self._spark).statusTracker().getJobIdsForTag(tag)
        )
        numbers = {number for job in jobs if job for number in job.stageIds}
        return [stage for stage in map(tracker.getStageInfo, numbers) if stage]


def task_numbers(
    spark: SparkSession, count: int, task_bytes: int = 0, row_bytes: int = _PADDED_ROW_BYTES
) -> DataFrame:
    """Return a table with a row in each of `count` partitions, which starts with its number.

    Spark takes what Python makes of a table to be as large as that table, and broadcasts what
    seems small. So each partition is made to seem `task_bytes` large: by rows that a filter
    drops, which the planner counts all the same, and by null columns, which it takes to be full.
    Where those will be pruned, `row_bytes` says what it counts instead.
    """
    most = _MAX_PADDING_SHIFT + 2 * (row_bytes < _PADDED_ROW_BYTES)
    shift = min(most, (task_bytes // row_bytes).bit_length())
    if count * task_bytes < _SMALL_TABLE_BYTES:
        return spark.range(0, count, 1, max(1, count))
    return spark.sql(
        f"SELECT shiftright(id, {shift}) AS id, CAST(NULL AS {_PADDING}) AS padding "
        f"FROM range(0, {count << shift}, 1, {count}) WHERE id & {(1 << shift) - 1} = 0"
    )


def numbers_in(batches: Iterable[pa.RecordBatch]) -> list[int]:
    return [number for batch in batches for number in batch.column(0).to_pylist()]


def _unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(value.as_py()) for batch in batches for value in batch.column(0))


def _merged(merge: Callable[[Result, Result], Result], parts: Iterator[Result]) -> Result | None:
    first = next(parts, None)
    return None if first is None else functools.reduce(merge, parts, first)


def _run_numbered(
    function: Callable[[Task], Result], tasks: Sequence[Task], batches: Iterator[pa.RecordBatch]
) -> Result:
    (number,) = numbers_in(batches)
    return function(tasks[number])


def _as_row(
    function: Callable[[Iterator[pa.RecordBatch]], Any], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    result = pa.array([pickle.dumps(function(batches))], pa.binary())
    after_task()
    yield pa.record_batch([result], names=_RESULTS.names)


def after_task() -> None:
    """Keep a reused Python worker quick to start its next task."""
    _freeze_imports()
    # Before each task Spark has every zip importer read its archive's index again, and it has
    # one for each subpackage of pyspark (about 40 ms in all). Python makes them anew on demand.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_imports() -> None:
    """Spare Numba's many objects the full collection that Spark runs after each task."""
    gc.freeze()
