"""SIGKILL for the process that commits."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import mortal
from trial import Trial, cases


@contextlib.contextmanager
def ended(writer, trial, point, folder):
    """Yield the writer's exit code. Whatever it started lives on until the block ends."""
    command = [sys.executable, Path(mortal.__file__), writer, trial.path, trial.mode, str(point)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stderr=log, start_new_session=True)
    try:
        with trial.watched():
            code = process.wait(240)
        assert code in (0, -signal.SIGKILL), (folder / "log").read_text()[-3000:]
        yield code
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@cases(quick=[("disk", "overwrite"), ("S3", "overwrite")])
def test_write_tfrecord_is_killed_before_each_change_to_the_store(mode, new_path, count, tmp_path):
    outcomes = []
    for step in itertools.count(1):
        trial = Trial(new_path(), mode)
        with ended("local", trial, step, tmp_path) as code:
            if code == 0:
                break
            outcomes.append(trial.check())
        count("write_tfrecord() killed")
    assert outcomes == ["old"] * outcomes.index("new") + ["new"] * outcomes.count("new")
    assert outcomes.count("old") > 5


@cases("while tasks run", *mortal.STAGES, each=2, quick=[("disk", "overwrite", "while tasks run")])
def test_the_driver_is_killed(trial, point, count, tmp_path):
    with ended("spark", trial, point, tmp_path) as code:
        assert code == -signal.SIGKILL
        has_committed = point in ("after the commit", "before the journal goes")
        assert trial.check() == ("new" if has_committed else "old")
    count("Driver killed")
