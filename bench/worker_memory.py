"""The peak resident memory of a Python worker, at the usual size and at ten times the rows."""

import re
import tempfile
from pathlib import Path

import psutil

import workloads
from peers import spark_session
from spark_write import computed, joined
from sparktfrecord import spark_write_tfrecord
from timing import CACHE, SCALE, row


def workers():
    children = psutil.Process().children(recursive=True)
    return [Path("/proc", str(one.pid)) for one in children if "pyspark.daemon" in one.cmdline()]


def peak_megabytes(table):
    for worker in workers():
        (worker / "clear_refs").write_text("5")  # Linux's reset of the peak.
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        spark_write_tfrecord(table, folder)
    peaks = [re.search(r"VmHWM:\s+(\d+)", (one / "status").read_text())[1] for one in workers()]
    return max(map(int, peaks)) * 1024 / 1e6


def main():
    spark, _ = spark_session(with_connector=False)
    for name in workloads.ROWS:
        folder = str(workloads.parquet_folder(CACHE, name, SCALE))
        with tempfile.TemporaryDirectory() as links:
            for index, file in enumerate(sorted(Path(folder).iterdir()) * 10):
                Path(links, f"{index}.parquet").symlink_to(file)
            plain = [spark.read.parquet(folder), spark.read.parquet(links)]
            derived = [computed(one, name) for one in plain]
            opaque = [joined(one, name) for one in plain]
            kinds = {"Parquet": plain, "computed": derived, "after a join": opaque}
            for kind, tables in kinds.items():
                peaks = ", ".join(f"{peak_megabytes(table):.0f} MB" for table in tables)
                row(f"Worker memory, {name}, {kind}: 1x, 10x rows", "", "", peaks, "", "500 MB")


if __name__ == "__main__":
    main()
