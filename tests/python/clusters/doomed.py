"""A writer to kill, forked from a process that has already loaded the kernels."""

import os
import tempfile

from mortal import ROWS, die_at, write_ids

with tempfile.TemporaryDirectory() as folder:
    write_ids(range(10), f"{folder}/warm", "overwrite_partitions", 5)


def write(environment, path, mode, step):
    os.environ.update(environment)
    die_at(step)
    write_ids(range(ROWS), path, mode, ROWS // 2)
