"""Reading our own files into Spark, and then keeping a part of them, against spark-tfrecord."""

from functools import partial

import pyarrow.compute as pc
import pyarrow.parquet as pq

import workloads
from peers import CONNECTOR, consume, spark_session
from sparktfrecord import spark_read_tfrecord, write_tfrecord
from timing import CACHE, SCALE, compare

THREE_COLUMNS = ["int_5", "real_5", "text_5"]
STEPS = {
    "keep one day of 8": ("days", lambda table: consume(table.where("day = 7")), "2x"),
    "select 3 columns": ("days", lambda table: consume(table.select(THREE_COLUMNS)), "5x"),
    "count": ("days", lambda table: table.count(), "5x"),
    "take it all": ("days", consume, "3x"),
    "take it all from one gzip shard": ("gzip", consume, "6x"),
}


def records(name):
    """Return a folder with the workload as 8 days' partitions, and as one gzip shard."""
    source = workloads.parquet_folder(CACHE, name, SCALE)
    if not (folder := source.with_name(f"{source.name}-layouts")).exists():
        table = pq.read_table(source)
        write_tfrecord(table, folder / "gzip", compression="gzip")
        days = pc.bit_wise_and(table[workloads.KEYS[name]], 7).cast("int32")
        write_tfrecord(table.append_column("day", days), folder / "days", partition_by="day")
    return folder


def main():
    spark, has_connector = spark_session()
    for name in ("clicks", "mixed"):
        for label, (layout, step, target) in STEPS.items():
            path = str(records(name) / layout)
            reader = spark.read.format(CONNECTOR).schema(spark_read_tfrecord(spark, path).schema)

            def job(read, step=step, path=path):
                step(read(path))

            ours, peer = (
                partial(job, partial(spark_read_tfrecord, spark)),
                partial(job, reader.load),
            )
            compare(
                f"Read {name}, then {label}",
                "spark-tfrecord",
                ours,
                peer if has_connector else None,
                target * (name == "clicks"),
            )


if __name__ == "__main__":
    main()
