"""SIGKILL for the process that commits."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mortal
from results import job_folder, prefix_in, published
from sparktfrecord.errors import PathError
from sparktfrecord.files.uris import Resolver
from sparktfrecord.tfrecord.listing import list_shards
from sparktfrecord.tfrecord.transaction import Transaction
from trial import ALL_MODES, MODES, OLD_FILE, PARTITIONS, STORES, Trial, cases, visible


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    """The next write need not wait long to be sure that the killed one is dead."""
    monkeypatch.setattr("sparktfrecord.tfrecord.transaction.LEASE_SECONDS", 0.2)


@contextlib.contextmanager
def ended(writer, path, mode, point, folder, watch):
    """Yield the writer's exit code. Whatever it started lives on until the block ends."""
    command = [sys.executable, Path(mortal.__file__), writer, path, mode, str(point)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stderr=log, start_new_session=True)
    try:
        with watch():
            code = process.wait(240)
        assert code in (0, -signal.SIGKILL), (folder / "log").read_text()[-3000:]
        yield code
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@cases(
    modes=ALL_MODES,
    quick=[("disk", "overwrite"), ("S3", "overwrite"), ("disk", PARTITIONS), ("disk", OLD_FILE)],
)
def test_write_tfrecord_is_killed_before_each_change_to_the_store(mode, new_path, count, tmp_path):
    outcomes = []
    for step in itertools.count(1):
        trial = Trial(new_path(), mode)
        with ended("local", trial.path, mode, step, tmp_path, trial.watched) as code:
            if code == 0:
                break
            outcomes.append(trial.check())
        count("write_tfrecord() killed", mode)
    assert outcomes == ["old"] * outcomes.index("new") + ["new"] * outcomes.count("new")
    assert outcomes.count("old") > 5


@cases(
    "while tasks run",
    *mortal.STAGES,
    each=2,
    modes=(*MODES, PARTITIONS),
    quick=[("disk", "overwrite", "while tasks run")],
)
def test_the_driver_is_killed(trial, point, count, tmp_path):
    with ended("spark", trial.path, trial.mode, point, tmp_path, trial.watched) as code:
        assert code == -signal.SIGKILL
        has_committed = point in ("after the commit", "before the journal goes")
        assert trial.check() == ("new" if has_committed else "old")
    count("Driver killed", trial.mode)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("store", STORES)
def test_the_batch_job_is_killed_before_each_change_to_the_store(new_path, count, tmp_path):
    old_job, new_job = job_folder(tmp_path, "old", 2), job_folder(tmp_path, "new", 3)
    mortal.predict(prefix := prefix_in(new_path()), new_job)
    new, has_been_partial = published(prefix), False
    for step in itertools.count(1):
        mortal.predict(prefix := prefix_in(new_path()), old_job)
        old = published(prefix)
        with ended("job", prefix, new_job, step, tmp_path, contextlib.nullcontext) as code:
            if code == 0:
                break
        found = {name: one for name, one in published(prefix).items() if "errors" not in name}
        assert found.items() <= old.items() or found.items() <= new.items()
        if len(found) < 2:
            has_been_partial = True
            with pytest.raises(PathError, match=r"was killed|matches no file"):
                list_shards([Resolver().one(prefix).parent / "results*.csv"])
            # The next job puts the old files back first, so they are there if it fails.
            with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
                patch.setattr(Transaction, "commit_in_place", fail_for_results)
                mortal.predict(prefix, new_job)
            assert published(prefix) == old
        mortal.predict(prefix, new_job)
        assert published(prefix) == new
        count("batch_predict() killed")
    assert has_been_partial


def fail_for_results(transaction, *arguments, commit=Transaction.commit_in_place, **named):
    if transaction.target.name == "results":
        raise ZeroDivisionError
    commit(transaction, *arguments, **named)


STREAM_POINTS = ["while tasks run", *range(1, 13), *mortal.STAGES, "before Spark's commit"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("store", "points"),
    [
        *((store, STREAM_POINTS) for store in STORES),
        pytest.param("disk", ["between shards", "before Spark's commit"], marks=pytest.mark.quick),
    ],
    ids=[*STORES, "quick"],
)
def test_a_killed_stream_has_every_row_once(points, new_path, count, tmp_path):
    """New rows come before each start, so that every run has a batch to die in."""
    path, total = new_path(), 0
    (tmp_path / "in").mkdir()
    for point in [*points, "never"]:
        table = pa.table({"id": range(total, total := total + 100)})
        pq.write_table(table, tmp_path / "in" / f"{total}.parquet")
        with ended("stream", path, str(tmp_path), point, tmp_path, contextlib.nullcontext) as code:
            assert (code == 0) == (point == "never"), point
        found = visible(path)
        assert found == list(range(len(found))) and len(found) % 100 == 0, point
    assert len(found) == total
    for _ in points:
        count("A stream's driver is killed")
