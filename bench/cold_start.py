"""The first write of a new Spark session, with kernels compiled before and never compiled."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from peers import CONNECTOR, spark_session
from sparktfrecord import spark_write_tfrecord
from timing import CACHE, SCALE, pair, row, seconds


def first_write(side, source):
    spark, has_connector = spark_session(with_connector=side == "peer")
    table = spark.read.parquet(source)
    with tempfile.TemporaryDirectory(dir=Path(source).parent) as folder:
        if side == "ours":
            return seconds(lambda: spark_write_tfrecord(table, f"{folder}/out"))
        save = table.write.format(CONNECTOR).save
        return seconds(lambda: save(f"{folder}/out")) if has_connector else float("nan")


def in_new_process(side, source, **environment):
    command = [sys.executable, __file__, side, str(source)]
    output = subprocess.check_output(command, env=os.environ | environment, text=True, timeout=900)
    return float(output.split()[-1])


def main():
    source = workloads.parquet_folder(CACHE, "clicks", SCALE)
    peer = in_new_process("peer", source)
    with tempfile.TemporaryDirectory() as empty:
        for state in ("kernels never compiled", "kernels cached"):
            ours = in_new_process("ours", source, XDG_CACHE_HOME=empty)
            label = f"Parquet to TFRecord, clicks, new session, {state}"
            row(
                label,
                "spark-tfrecord",
                pair([ours, peer]),
                "",
                f"{peer / ours:.2f}x",
                "4x" * ("never" in state),
            )


if __name__ == "__main__":
    print(first_write(*sys.argv[1:])) if sys.argv[1:] else main()
