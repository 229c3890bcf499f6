"""Shuffled NumPy and PyTorch batches against Grain, Hugging Face datasets and `tfrecord`."""

import subprocess
from functools import partial

import numpy as np
import pyarrow.parquet as pq

import workloads
from peers import LOADERS, own_python
from sparktfrecord import tfrecord_batches, write_tfrecord
from timing import CACHE, SCALE, compare, remove, seconds

BATCH_SIZE = 1024
# The peers stay running, so that their start is not timed. Each line asks one for an epoch.
PEERS = """
import glob, sys
import datasets, grain, numpy as np, tfrecord
from array_record.python.array_record_module import ArrayRecordWriter
from tfrecord import example_pb2

folder, size = sys.argv[1], int(sys.argv[2])
(file,) = glob.glob(f"{folder}/records/part-*")
writer = ArrayRecordWriter(f"{folder}/clicks.array_record", "group_size:1,uncompressed")
for record in tfrecord.reader.tfrecord_iterator(file):
    writer.write(bytes(record))
writer.close()
table = datasets.Dataset.from_parquet(f"{folder}/clicks.parquet", cache_dir=f"{folder}/datasets")

def stacked(rows):
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}

def parsed(record):
    features = example_pb2.Example.FromString(record).features.feature
    return {name: getattr(one, one.WhichOneof("kind")).value[0] for name, one in features.items()}

def with_grain():
    source = grain.sources.ArrayRecordDataSource(f"{folder}/clicks.array_record")
    rows = grain.MapDataset.source(source).shuffle(0).map(parsed).batch(size, batch_fn=stacked)
    return rows.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4))

def with_tfrecord():
    rows = []
    in_order = tfrecord.tfrecord_loader(file, None)
    for row in tfrecord.iterator_utils.shuffle_iterator(in_order, 10000):
        rows.append(row)
        if len(rows) == size:
            yield stacked(rows)
            rows = []
    yield stacked(rows)

def with_datasets():
    return table.shuffle(0, keep_in_memory=True).with_format("numpy").iter(size)

jobs = {"Grain": with_grain, "Hugging Face datasets": with_datasets, "tfrecord": with_tfrecord}
print("ready", flush=True)
for line in sys.stdin:
    assert sum(len(next(iter(batch.values()))) for batch in jobs[line.strip()]()) == len(table)
    print("done", flush=True)
"""


def drain(batches):
    for _ in batches:
        pass


def main(make_ours=tfrecord_batches, prefix=""):
    """R calls this too, with a function that makes our batches through the R package."""
    table = workloads.clicks(int(200_000 * SCALE), np.random.default_rng(0))
    remove(folder := CACHE / "out")
    write_tfrecord(table, records := folder / "records")
    pq.write_table(table, folder / "clicks.parquet")
    command = [own_python("loaders", "3.12", LOADERS), "-I", "-c", PEERS, folder, str(BATCH_SIZE)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, env={"HF_HUB_OFFLINE": "1", "HOME": str(folder)}, **pipes
    ) as peers:

        def ask(name):
            print(name, file=peers.stdin, flush=True)
            assert "done\n" in peers.stdout

        assert "ready\n" in peers.stdout
        names = ("Grain", "Hugging Face datasets", "tfrecord")
        best = min(names, key=lambda name: seconds(partial(ask, name)))
        for output in ("numpy", "torch"):
            ours = partial(drain, make_ours(str(records), BATCH_SIZE, shuffle=True, output=output))
            label = f"{prefix}tfrecord_batches(), {len(table):,} clicks, shuffled, {output}"
            compare(label, best, ours, partial(ask, best), "50x")
    remove(folder)


if __name__ == "__main__":
    main()
