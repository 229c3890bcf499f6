"""Two writes to one folder at the same time."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from sparktfrecord import spark_write_tfrecord, write_tfrecord
from sparktfrecord.errors import PathError
from sparktfrecord.storage.write import Write
from trial import OLD, Trial, cases, visible, watching

TABLES = [list(range(100)), list(range(100, 200))]
ROUNDS = 5


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


def race(trial, start):
    """`start` takes a table and returns the future of its write."""
    first, second = TABLES
    if trial.mode == "append":
        allowed = [OLD, OLD + first, OLD + second, OLD + first + second]
    else:
        allowed = [trial.old, first, second]
    with watching(trial.path, allowed):
        errors = [future.exception(240) for future in [start(table) for table in TABLES]]
    for error in filter(None, errors):
        assert isinstance(error, PathError), errors
        assert "Another write took over" in str(error) or "already exists" in str(error)
    if trial.mode == "append":
        assert errors == [None, None]
        assert visible(trial.path) == allowed[-1]
    else:
        published = [table for table, error in zip(TABLES, errors, strict=True) if not error]
        # Each may have undone the other, which leaves the old data.
        assert visible(trial.path) in (published or [trial.old])
    write_tfrecord({"id": [7]}, trial.path, mode="overwrite")
    assert visible(trial.path) == [7]


@cases(quick=[("S3", "append"), ("S3", "overwrite"), ("disk", "overwrite")])
def test_two_processes(mode, new_path, processes, count):
    for _ in range(ROUNDS):
        trial = Trial(new_path(), mode)
        write = partial(write_tfrecord, path=trial.path, mode=mode, max_records_per_file=40)
        race(trial, lambda ids, write=write: processes.submit(write, {"id": ids}))
        count("Two writes at once")


@cases(quick=[("disk", "append")])
def test_two_spark_jobs_that_publish_together(trial, standalone, count, monkeypatch):
    both, publish = threading.Barrier(2, timeout=60), Write.publish

    def together(*arguments):
        both.wait()
        Write.publish = publish
        publish(*arguments)

    def write(ids):
        table = standalone.range(ids[0], ids[-1] + 1, 1, 2)
        spark_write_tfrecord(table, trial.path, mode=trial.mode)

    monkeypatch.setattr(Write, "publish", together)
    with ThreadPoolExecutor(2) as threads:
        race(trial, partial(threads.submit, write))
    count("Two writes at once, on Spark")
