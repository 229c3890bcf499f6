"""Timing two ways of doing a job in turn, and printing the result as a row of a table."""

import os
import shutil
import time
from pathlib import Path
from statistics import median

import platformdirs

CACHE = platformdirs.user_cache_path("sparktfrecord") / "bench"
SCALE = float(os.environ.get("BENCH_SCALE", "1"))
WARM_RUNS = int(os.environ.get("BENCH_RUNS", "3"))
COLUMNS = ("Job", "Peer", "First run: ours, peer (s)", "Warm: ours, peer (s)", "Ratio", "Target")


def seconds(job, before=lambda: None):
    before()
    start = time.perf_counter()
    result = job()
    elapsed = time.perf_counter() - start
    del result  # Freeing it is not part of the job.
    return elapsed


def race(ours, peer, before=lambda: None, runs=WARM_RUNS):
    """Return each side's first time, and its median warm one. With no peer, time ours alone."""
    sides = [ours] if peer is None else [ours, peer]
    first, *rest = [[seconds(side, before) for side in sides] for _ in range(1 + runs)]
    return first, [median(times) for times in zip(*rest, strict=True)]


def compare(label, peer_name, ours, peer, target="", before=lambda: None, runs=WARM_RUNS):
    first, warm = race(ours, peer, before, runs)
    ratio = "no peer" if peer is None else f"{warm[1] / warm[0]:.2f}x"
    row(label, peer_name, pair(first), pair(warm), ratio, target)


def table_head(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|", flush=True)


def pair(times):
    return ", ".join(f"{time:.3g}" for time in times)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def folder_bytes(folder: Path):
    return sum(file.stat().st_size for file in folder.glob("part-*"))


def remove(folder: Path):
    shutil.rmtree(folder, ignore_errors=True)


def disown(folder: Path):
    """Make a folder of ours look like another tool's: no manifest, and no write's ID in names."""
    for manifest in folder.glob(".tfrecord-*"):
        manifest.unlink()
    for file in list(folder.rglob("part-*")):
        file.rename(file.with_name(f"part-{file.name.rpartition('-')[2]}"))
