"""Reading into Spark, against spark-tfrecord. Both read the same files, with no manifest."""

from functools import partial

import workloads
from peers import CONNECTOR, consume, spark_session
from sparktfrecord import spark_read_tfrecord, spark_write_tfrecord
from timing import CACHE, SCALE, compare, disown, remove

OUT = CACHE / "out"
THREE_COLUMNS = ["int_5", "real_5", "text_5"]


def main():
    spark, has_connector = spark_session()

    def ours(schema, columns=None):
        consume(spark_read_tfrecord(spark, OUT, schema, columns=columns))

    def connector(schema, columns="*"):
        consume(spark.read.format(CONNECTOR).schema(schema).load(str(OUT)).select(columns))

    def against_connector(label, job, peer, target):
        compare(label, "spark-tfrecord", job, peer if has_connector else None, target)

    for name in workloads.ROWS:
        table = spark.read.parquet(str(workloads.parquet_folder(CACHE, name, SCALE)))
        remove(OUT)
        spark_write_tfrecord(table, OUT)
        disown(OUT)
        jobs = [partial(side, table.schema) for side in (ours, connector)]
        against_connector(f"Read into Spark, schema given, {name}", *jobs, "3x")
        if name == "clicks":
            few = [partial(job, THREE_COLUMNS) for job in jobs]
            against_connector("Read 3 of clicks' 40 columns", *few, "6x")
            against_connector(
                "Infer clicks' schema (ours from all files, the peer from one)",
                lambda: spark_read_tfrecord(spark, OUT).schema,
                lambda: spark.read.format(CONNECTOR).load(str(OUT)).schema,
                "3x",
            )
    remove(OUT)


if __name__ == "__main__":
    main()
