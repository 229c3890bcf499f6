"""Shuffled training input that starts late, or from a cold disk, or from a slow bucket."""

import os

from slow_s3 import slow_server
from sparktfrecord import read_tfrecord, tfrecord_batches, write_tfrecord
from timing import compare
from training import epoch, records_folder

BATCH_SIZE = 1024


def resuming(folder):
    def first_batch(step):
        options = {"shuffle": True, "output": "numpy", "initial_step": step}
        return lambda: next(iter(tfrecord_batches(folder, BATCH_SIZE, **options)))

    late = len(tfrecord_batches(folder, BATCH_SIZE)) * 9 // 10
    label = "First batch after resuming at 90% of an epoch"
    compare(label, "a fresh start", first_batch(late), first_batch(0), "0.5x", runs=6)


def from_cold_disk(folder):
    def drop_from_cache():
        for file in folder.iterdir():
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    job = epoch(tfrecord_batches(folder, BATCH_SIZE, shuffle=True))
    compare("A shuffled epoch of clicks, page cache dropped", "", job, None, before=drop_from_cache)


def from_slow_bucket(folder):
    with slow_server() as (server, _):
        os.environ |= server.environment
        path = server.new_path()
        write_tfrecord(read_tfrecord(folder, n_max=400_000), path, max_records_per_file=50_000)
        job = epoch(tfrecord_batches(path, BATCH_SIZE, shuffle=True))
        compare("A shuffled epoch of 400,000 clicks, S3 with 20 ms of delay", "", job, None)


if __name__ == "__main__":
    for case in (resuming, from_cold_disk, from_slow_bucket):
        case(records_folder("clicks"))
