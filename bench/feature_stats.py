"""Statistics of clicks, against TensorFlow Data Validation, which also reads those we save."""

import subprocess

import numpy as np
import pyarrow.parquet as pq

import workloads
from peers import tfdv_python
from sparktfrecord import tfrecord_stats, write_tfrecord
from timing import CACHE, SCALE, compare, remove

# The peer stays running, so that its start is not timed. Each line asks it for one job.
PEER = """
import math, sys
import pandas as pd
import tensorflow_data_validation as tfdv

folder = sys.argv[1]
frame = pd.read_parquet(f"{folder}/clicks.parquet")
jobs = {
    "files": lambda: tfdv.generate_statistics_from_tfrecord(f"{folder}/records/part-*"),
    "memory": lambda: tfdv.generate_statistics_from_dataframe(frame, n_jobs=-1),
}
saved = [tfdv.load_stats_text(f"{folder}/s.pbtxt"), tfdv.load_stats_binary(f"{folder}/s.pb")]
print("ready", flush=True)
for line in sys.stdin:
    found = jobs[line.strip()]().datasets[0]
    means = {one.path.step[0]: one.num_stats.mean for one in found.features}
    for ours in (statistics.datasets[0] for statistics in saved):
        assert ours.num_examples == found.num_examples and len(ours.features) == len(means)
        for one in ours.features:
            assert math.isclose(one.num_stats.mean, means[one.path.step[0]], abs_tol=1e-4)
    print("done", flush=True)
"""


def main():
    table = workloads.clicks(int(100_000 * SCALE), np.random.default_rng(0))
    folder = CACHE / "out"
    remove(folder)
    write_tfrecord(table, records := folder / "records")
    pq.write_table(table, folder / "clicks.parquet")
    for name in ("s.pbtxt", "s.pb"):
        tfrecord_stats(records, folder / name)

    command = [tfdv_python(), "-I", "-c", PEER, folder]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def ask(job):
            print(job, file=peer.stdin, flush=True)
            assert "done\n" in peer.stdout

        assert "ready\n" in peer.stdout
        label = f"tfrecord_stats(), {table.num_rows:,} clicks in"
        for job, source in (("files", records), ("memory", table)):
            sides = (lambda x=source: tfrecord_stats(x).table, lambda job=job: ask(job))
            compare(f"{label} {job}", "TensorFlow Data Validation", *sides, "20x")
    remove(folder)


if __name__ == "__main__":
    main()
