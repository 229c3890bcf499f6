"""How time and peak memory grow with ten times the rows, for each job that streams."""

import ctypes
import gc
import json
import re
import subprocess
import sys
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

import sparktfrecord
from shape_jobs import OUT, PYTHON, chosen, fill, local_jobs
from shape_peers import Peers
from shapes import SHAPES
from sparktfrecord.local.convert import convert_files
from timing import SCALE, remove, row, seconds, table_head
from training import epoch

STATUS = Path("/proc/self/status")


def jobs(shape):
    """Each is a function that prepares the job."""
    peers = Peers(shape, OUT)
    usual = local_jobs(shape, peers, PYTHON)
    parquet, writing = [str(shape.folder / "parquet")], dict(shape.writing)
    record_type = writing.pop("record_type", None)
    converting = (parquet, str(OUT), "error", None, record_type, None, "stop", writing)
    read = partial(sparktfrecord.read_tfrecord, shape.records, batch_size=shape.batch_size)
    batches = partial(
        sparktfrecord.tfrecord_batches, shape.records, shape.batch_size, **fill(peers)
    )
    return {
        "write": lambda: partial(convert_files, *converting),
        "read": lambda: lambda: deque(read(), 0),
        "infer": usual["tfrecord_info"][0],
        "shuffled tfrecord_batches": lambda: lambda: epoch(batches(shuffle=True))(),
        "parquet_batches": usual["parquet_batches"][0],
        "batch_predict": usual["batch_predict"][0],
    }


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1]) * 1024 / 1e6


def measure(name, factor):
    """For each job, its best time of two, and its peak memory above that of the warm process."""
    shape = next(one for one in SHAPES if one.name == name)
    for prepare in jobs(SHAPES[0]).values():
        seconds(prepare(), partial(remove, OUT))
    prepared = {job: prepare() for job, prepare in jobs(replace(shape, scale=factor)).items()}
    results, held = {}, megabytes("VmRSS")
    for name, job in prepared.items():
        release_memory()
        STATUS.with_name("clear_refs").write_text("5")  # Linux's reset of the peak.
        first, peak = seconds(job, partial(remove, OUT)), megabytes("VmHWM") - held
        results[name] = min(first, seconds(job, partial(remove, OUT))), peak
    return results


def release_memory():
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)


def in_new_process(shape, factor):
    folder = replace(shape, scale=factor).folder
    command = [sys.executable, __file__, "--measure", shape.name, str(factor)]
    results = json.loads(subprocess.check_output(command, timeout=1800).splitlines()[-1])
    if factor != SCALE:
        remove(folder)
    return results


def main(words):
    by_name = {shape.name: shape for shape in SHAPES[1:]}
    table_head("Shape", *jobs(SHAPES[0]))
    for name in chosen(by_name, words):
        usual, large = (in_new_process(by_name[name], SCALE * factor) for factor in (1, 10))
        cells = [
            f"{large[job][0] / time:.1f}x; {max(0, memory):.0f}, {max(0, large[job][1]):.0f} MB"
            for job, (time, memory) in usual.items()
        ]
        row(name, *cells)
    remove(OUT)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2], float(sys.argv[3]))))
    else:
        main(sys.argv[1:])
