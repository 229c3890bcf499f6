"""Ctrl-C in an R session that is writing from Spark."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from sparktfrecord.files.uris import Resolver
from trial import cases


@pytest.fixture(scope="module")
def r_session(tmp_path_factory):
    process = subprocess.Popen(
        ["Rscript", Path(__file__).with_name("interrupted.R")],
        cwd=tmp_path_factory.mktemp("r"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        assert process.stdout.readline() == "ready\n"
        yield process
        process.communicate(timeout=60)
        assert process.returncode == 0
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def hidden(folder, ending=""):
    names = [entry.base_name for entry in folder.entries()]
    return [name for name in names if name.startswith(".") and name.endswith(ending)]


def has_reached(point, folder):
    if point == "publishing":
        return hidden(folder, ".journal")
    files = [one for name in hidden(folder, ".staging") for one in (folder / name).entries()]
    return any(file.size for file in files)


@cases("staging", "publishing", quick=[("S3", "overwrite", "publishing")])
def test_r_is_interrupted(r_session, trial, store, point, count):
    folder, deadline = Resolver().one(trial.path), time.monotonic() + 120
    # Enough shards that moving them in takes a while.
    rows = 5000 if point == "staging" else 4 if store == "disk" else 500
    print(trial.mode, trial.path, rows, file=r_session.stdin, flush=True)
    while not has_reached(point, folder):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    with trial.watched():
        r_session.send_signal(signal.SIGINT)
        assert r_session.stdout.readline() == "interrupted\n"
    assert hidden(folder) == hidden(folder, ".json")
    trial.check()
    count("Interrupt from R")
