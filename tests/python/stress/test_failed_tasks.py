"""Executors and Python workers that die, and tasks that Spark runs twice."""

import math
from functools import partial

import pytest

from faulty_tasks import POINTS, FaultyWrite, fail, kill_executor, kill_worker, straggle
from sparktfrecord import spark_write_tfrecord
from sparktfrecord.errors import SparkJobError
from trial import ROWS, cases


@pytest.fixture
def write(standalone, trial):
    table = standalone.range(0, ROWS, 1, 4)
    return partial(
        spark_write_tfrecord, table, trial.path, mode=trial.mode, max_records_per_file=2000
    )


@pytest.fixture
def write_with(write, trial, point, tmp_path_factory):
    def run(fault, attempts=1):
        marks = tmp_path_factory.mktemp("attempts")
        with pytest.MonkeyPatch.context() as patch, trial.watched():
            faulty = partial(FaultyWrite, fault, point, attempts, marks)
            patch.setattr("sparktfrecord.spark.write.Write", faulty)
            write()
        assert len(list(marks.iterdir())) > 1, "the task ran only once"

    return run


@cases(*POINTS, quick=[("disk", "append", "midway"), ("S3", "error", "with its files complete")])
def test_a_python_worker_is_killed(write_with, trial, count):
    write_with(kill_worker)
    trial.check(has_succeeded=True)
    count("Python worker killed")


@cases(*POINTS, each=2, quick=[("disk", "overwrite", "midway")])
def test_an_executor_is_killed(write_with, trial, count):
    write_with(kill_executor)
    trial.check(has_succeeded=True)
    count("Executor killed")


@cases(*POINTS, each=1)
def test_a_task_fails_twice_and_is_retried(write_with, trial, count):
    write_with(fail, attempts=2)
    trial.check(has_succeeded=True)
    count("Task retried")


@cases(*reversed(POINTS), each=1, quick=[("S3", "overwrite", "midway")])
def test_a_task_fails_every_time(write_with, write, trial, count):
    with pytest.raises(SparkJobError, match="an injected fault"):
        write_with(fail, attempts=math.inf)
    trial.check(has_succeeded=False, rerun=write)
    count("Task fails for good")


@cases(*POINTS[1:], each=2, quick=[("disk", "append", "with its files complete")])
def test_a_slow_task_is_speculated(write_with, trial, count):
    write_with(straggle)
    trial.check(has_succeeded=True)
    count("Task speculated")
