"""Two writes to one folder at the same time."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from mortal import predict, write_ids
from results import job_folder, prefix_in, published
from sparktfrecord import spark_write_tfrecord, write_tfrecord
from sparktfrecord.errors import PathError
from sparktfrecord.files.uris import Resolver
from sparktfrecord.files.versions import Version
from sparktfrecord.tfrecord.transaction import Transaction
from sparktfrecord.tfrecord.write import Write
from trial import (
    ALL_MODES,
    MODES,
    NEW_FILE,
    OLD,
    PARTITIONS,
    STORES,
    Trial,
    cases,
    visible,
    watching,
)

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
        allowed = [trial.old, trial.kept + first, trial.kept + second]
    with watching(trial.path, allowed):
        errors = [future.exception(240) for future in [start(table) for table in TABLES]]
    for error in filter(None, errors):
        assert isinstance(error, PathError), errors
        assert "Another write took over" in str(error) or "already exists" in str(error)
    if trial.mode == "append":
        assert errors == [None, None]
        assert visible(trial.path) == allowed[-1]
    else:
        winners = [rows for rows, error in zip(allowed[1:], errors, strict=True) if not error]
        # Each may have undone the other, which leaves the old data.
        assert visible(trial.path) in (winners or [trial.old])
        assert len(winners) == 1 or not trial.mode.startswith("error")
    write_tfrecord({"id": [7]}, trial.path, mode="overwrite")
    assert visible(trial.path) == [7]


@cases(
    modes=ALL_MODES,
    quick=[*(("S3", mode) for mode in ALL_MODES), ("disk", "overwrite"), ("disk", NEW_FILE)],
)
def test_two_processes(mode, new_path, processes, count):
    for _ in range(ROUNDS):
        trial = Trial(new_path(), mode)
        write = partial(write_ids, path=trial.path, mode=mode, records_per_file=40)
        race(trial, partial(processes.submit, write))
        count("Two writes at once", mode)


@pytest.mark.quick
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("size", [5, 20])
def test_a_file_replaced_just_after_its_listing_counts_as_changed(size, new_path):
    file = Resolver().one(new_path())
    file.write_bytes(bytes(10))
    assert Version.of(file, listed := file.info()).is_current(file)
    file.write_bytes(bytes(size))
    assert not Version.of(file, listed).is_current(file)


@cases(modes=(*MODES, PARTITIONS), quick=[("disk", "append")])
def test_two_spark_jobs_that_publish_together(trial, standalone, count, monkeypatch):
    both, publish = threading.Barrier(2, timeout=60), Write.publish

    def together(*arguments):
        both.wait()
        Write.publish = publish
        publish(*arguments)

    def write(ids):
        table = standalone.range(ids[0], ids[-1] + 1, 1, 2)
        partition_by = "part" if trial.mode == PARTITIONS else None
        table = table.selectExpr("id", "id % 2 AS part") if partition_by else table
        spark_write_tfrecord(table, trial.path, mode=trial.mode, partition_by=partition_by)

    monkeypatch.setattr(Write, "publish", together)
    with ThreadPoolExecutor(2) as threads:
        race(trial, partial(threads.submit, write))
    count("Two writes at once, on Spark", trial.mode)


@pytest.mark.quick
@pytest.mark.parametrize("store", STORES)
def test_two_batch_jobs_that_publish_together(new_path, count, tmp_path, monkeypatch):
    jobs, alone = [job_folder(tmp_path, name, factor) for name, factor in [("a", 2), ("b", 3)]], []
    for job in jobs:
        predict(prefix := prefix_in(new_path()), job)
        alone.append(published(prefix))
    both, turn = threading.Barrier(2, timeout=60), Transaction.turn

    def together(transaction):
        if transaction.target.name.endswith("errors"):
            both.wait()
        return turn(transaction)

    monkeypatch.setattr(Transaction, "turn", together)
    for _ in range(ROUNDS):
        with ThreadPoolExecutor(2) as threads:
            errors = [
                job.exception(240) for job in [threads.submit(predict, prefix, one) for one in jobs]
            ]
        assert all("Another write took over" in str(error) for error in filter(None, errors)), (
            errors
        )
        assert published(prefix) in [
            files for files, error in zip(alone, errors, strict=True) if not error
        ]
        count("Two batch jobs at once")
