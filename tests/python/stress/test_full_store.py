"""A disk or a bucket that fills up at each point of a write."""

import contextlib
import itertools
import os
import subprocess
import urllib.request
import uuid
import warnings
from functools import partial

import pytest

from sparktfrecord import TFRecordWarning, spark_write_tfrecord
from sparktfrecord.errors import PathError
from trial import ROWS, Trial, cases

PAGE = 4096


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True, timeout=30).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True, timeout=30)


@contextlib.contextmanager
def pages_left(disk, pages):
    ballast, free = disk / uuid.uuid4().hex, os.statvfs(disk)
    ballast.write_bytes(bytes(free.f_bavail * free.f_frsize - pages * PAGE))
    yield
    ballast.unlink()


@contextlib.contextmanager
def uploads_left(endpoint, uploads):
    def allow(number):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{endpoint}/_room?{number}", b"", timeout=30).close()

    allow(uploads)
    try:
        yield
    finally:
        allow("inf")


@pytest.fixture
def room(store, request):
    """Return a function that leaves only so much room, and growing amounts to try."""
    if store == "S3":
        return partial(uploads_left, request.getfixturevalue("s3_endpoint")), itertools.count()
    # The shards take about 160 pages, and each control file one more.
    pages = itertools.chain([0, 1, 60, 120], itertools.count(155))
    return partial(pages_left, request.getfixturevalue("small_disk")), pages


def succeeds(write):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TFRecordWarning)
        try:
            write()
        except PathError as error:
            assert "No space left" in str(error) or "StorageFull" in str(error), error
            return False
    return True


@cases(quick=[("disk", "overwrite"), ("S3", "append")])
def test_a_write_that_runs_out_of_room_says_truly_whether_it_published(mode, room, new_path, count):
    limited, amounts = room
    for amount in amounts:
        trial = Trial(new_path(), mode)
        with limited(amount), trial.watched():
            has_succeeded = succeeds(trial.write)
        trial.check(has_succeeded)
        if has_succeeded:
            break
        count("Store full")
    assert amount > 5


@cases()
def test_executors_run_out_of_room(store, mode, room, new_path, standalone, count):
    trial, table = Trial(new_path(), mode), standalone.range(0, ROWS, 1, 4)
    write = partial(spark_write_tfrecord, table, trial.path, mode=mode)
    with room[0](100 if store == "disk" else 3), trial.watched():
        assert not succeeds(write)
    trial.check(has_succeeded=False, rerun=write)
    count("Store full, on Spark")
