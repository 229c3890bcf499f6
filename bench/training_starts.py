"""Shuffled training input that starts late, or from a cold disk, or from a slow bucket."""

import os
import socket
import subprocess
import sys
import time

from pyarrow import fs

from sparktfrecord import read_tfrecord, tfrecord_batches, write_tfrecord
from timing import compare
from training import epoch, records_folder

BATCH_SIZE = 1024
SLOW_S3 = """
import logging, sys, time
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

def delayed(*request, app=DomainDispatcherApplication(create_backend_app)):
    time.sleep(0.02)
    return app(*request)

logging.disable()
run_simple("127.0.0.1", int(sys.argv[1]), delayed, threaded=True)
"""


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
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    os.environ |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "bench")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-c", SLOW_S3, str(port)]) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(0.1)
            endpoint = f"http://127.0.0.1:{port}"
            fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir(
                "bench"
            )
            path = f"s3://bench/clicks?endpoint_override={endpoint}"
            write_tfrecord(read_tfrecord(folder, n_max=400_000), path, max_records_per_file=50_000)
            job = epoch(tfrecord_batches(path, BATCH_SIZE, shuffle=True))
            compare("A shuffled epoch of 400,000 clicks, S3 with 20 ms of delay", "", job, None)
        finally:
            server.terminate()


if __name__ == "__main__":
    for case in (resuming, from_cold_disk, from_slow_bucket):
        case(records_folder("clicks"))
