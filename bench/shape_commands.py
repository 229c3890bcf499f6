"""The command line on each unusual shape: whole processes, so every run is a cold start."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from shape_jobs import OUT, chosen
from shape_peers import Peers
from shapes import SHAPES
from timing import remove, row, seconds, table_head

FLOORS = {"pyarrow and Numba": "import pyarrow.compute, numba", "TensorFlow": "import tensorflow"}


def commands(shape):
    peers, bare = Peers(shape, OUT), shape.folder / "bare"
    writing = [f"--{name.replace('_', '-')}={value}" for name, value in shape.writing.items()]
    return {
        "info": ["info", bare],
        "head": ["head", shape.records],
        "verify": ["verify", shape.records],
        "schema": ["schema", bare],
        "convert to TFRecord": ["convert", shape.folder / "parquet", OUT, *writing],
        "convert to Parquet": ["convert", shape.records, OUT],
        "predict": [
            *("predict", "--input-file-patterns", shape.records, "--model-dir", peers.model),
            *("--output-result-prefix", OUT / "results", "--inputs", ",".join(peers.inputs)),
        ],
    }


def python_seconds(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    options = {"stdout": subprocess.DEVNULL, "env": os.environ | environment, "timeout": 600}
    job = partial(subprocess.run, command, check=True, **options)
    return f"{seconds(job, partial(remove, OUT)):.2g} s"


def main(words):
    run = partial(python_seconds, "-m", "sparktfrecord")
    by_name, tiny = {shape.name: shape for shape in SHAPES}, commands(SHAPES[0])
    table_head("Shape", *(f"`{name}`" for name in tiny))
    for name in chosen(by_name, words):
        row(name, *(run(*command) for command in commands(by_name[name]).values()))
    never_compiled = []
    for command in tiny.values():
        with tempfile.TemporaryDirectory() as empty:
            never_compiled.append(run(*command, XDG_CACHE_HOME=empty))
    row(f"{SHAPES[0].name}, kernels never compiled", *never_compiled)
    for name, source in FLOORS.items():
        print(f"\nPython importing {name}: {python_seconds('-c', source)}")
    remove(OUT)


if __name__ == "__main__":
    main(sys.argv[1:])
