"""For jobs that fall short: ours beside only the part of the work that cannot be avoided."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

import workloads
from peers import consume, spark_session
from shapes import SHAPES
from sparktfrecord import parquet_batches, read_tfrecord, spark_read_tfrecord, tfrecord_batches
from sparktfrecord.sources.opening import open_tfrecord
from sparktfrecord.tfrecord.record_reader import read_runs
from timing import CACHE, SCALE, compare
from training import LANDMARK_FILES, LANDMARKS, epoch, landmark_records


def on_two_threads(function, items):
    with ThreadPoolExecutor(2) as pool:
        for _ in pool.map(function, items):
            pass


def landmarks():
    labels = workloads.landmark_labels(CACHE, SCALE)
    records, files = landmark_records(labels), sorted(labels.parent.glob("[0-9]*.parquet"))
    tasks = open_tfrecord(records).tasks(2, 1 << 40)
    compare(
        "Landmarks from records, batches of 32",
        "reading and checksums alone",
        epoch(tfrecord_batches(records, 32, **LANDMARKS)),
        partial(on_two_threads, lambda task: sum(1 for _ in read_runs(task)), tasks),
    )

    def decode(file):
        return pq.ParquetFile(file).read(["x", "y", "z"], use_threads=False).num_rows

    compare(
        "Landmarks from Parquet files, batches of 32",
        "pyarrow's decoder alone",
        epoch(parquet_batches(labels, 32, **LANDMARKS, **LANDMARK_FILES)),
        partial(on_two_threads, decode, files),
    )


def shapes():
    records = {
        shape.name: shape.records for shape in SHAPES if shape.name in ("10 rows", "long text")
    }
    text = read_tfrecord(records["long text"])["text"].chunks
    compare(
        "read_tfrecord(), long text",
        "Arrow's UTF-8 check alone",
        partial(read_tfrecord, records["long text"]),
        partial(on_two_threads, partial(pa.Array.validate, full=True), text),
    )
    spark, _ = spark_session(with_connector=False)
    compare(
        "spark_read_tfrecord(), 10 rows",
        "a Python task that does nothing",
        lambda: consume(spark_read_tfrecord(spark, records["10 rows"])),
        lambda: consume(spark.range(1, numPartitions=1).mapInArrow(lambda one: one, "id long")),
    )


if __name__ == "__main__":
    landmarks()
    shapes()
