"""A writer that is killed at a given point.

Takes "local" or "spark", a path, a mode and the point; or "job" or "stream", a path to write, a
folder with its input, and the point.

A point is a count of changes to the store, or the name of a stage of the commit.
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import psutil

import sparktfrecord
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord.write import Write

ROWS = 20_000
# The change that each stage begins with: a method, the end of the name, and which such call.
STAGES = {
    "before the draft": ("move_to", ".draft", 1),
    "before the journal": ("move_to", ".journal", 1),
    "between shards": ("move_to", ".tfrecord", 3),
    "before the commit": ("move_to_new", ".json", 1),
    "after the commit": ("delete", ".staging", 1),
    "before the journal goes": ("delete", ".journal", 1),
}


def write_ids(ids, path, mode, records_per_file, partitions=2):
    table, options = {"id": ids}, {"max_records_per_file": records_per_file}
    if mode == "overwrite_partitions":
        table["part"], options["partition_by"] = [id % partitions for id in ids], "part"
    mode, _, is_one_file = mode.partition(",")
    sparktfrecord.write_tfrecord(table, path, mode=mode, **({} if is_one_file else options))


def predict(prefix, folder):
    """`folder` has the records and the model. Results are two files, and errors one."""
    options = {"output_file_format": "csv", "key_columns": Path(folder).name}
    sparktfrecord.batch_predict(f"{folder}/records", f"{folder}/model", prefix, **options)


def die(driver):
    """End the driver's JVM, if it has one, and its Python. Executors are left running."""
    for process in [*psutil.Process(driver).children(), psutil.Process(driver)]:
        process.send_signal(signal.SIGKILL)


def die_at(point):
    method, ending, number = STAGES.get(point) or (None, "", int(point))
    calls = itertools.count(1)

    def mortal(name):
        change = getattr(Location, name)

        def step(*arguments, **named):
            place = arguments[name.startswith(("move", "copy"))]
            if method in (None, name) and place.name.endswith(ending) and next(calls) == number:
                die(os.getpid())
            return change(*arguments, **named)

        setattr(Location, name, step)

    for name in (
        "create",
        "write_bytes",
        "move_to",
        "move_to_new",
        "copy_to",
        "delete",
        "make_folder",
    ):
        mortal(name)


def write_on_spark(path, mode, point):
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.executor.memory": "512m"}
    builder = SparkSession.Builder().master("local-cluster[2,1,512]").config(map=settings)
    table, driver = builder.getOrCreate().range(0, ROWS, 1, 4), os.getpid()

    def fatal_in_last_task(batches):
        for batch in batches:
            if batch[0][-1].as_py() == ROWS - 1:
                die(driver)
            yield batch

    if point == "while tasks run":
        table = table.mapInArrow(fatal_in_last_task, table.schema)
    else:
        die_at(point)
    partition_by = "part" if mode == "overwrite_partitions" else None
    table = table.selectExpr("id", "id % 2 AS part") if partition_by else table
    sparktfrecord.spark_write_tfrecord(table, path, mode=mode, partition_by=partition_by)


def stream(path, folder, point):
    """Write what has come to `folder` since the last run."""
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false"}
    spark = SparkSession.Builder().master("local[1]").config(map=settings).getOrCreate()
    rows, driver = spark.readStream.schema("id long").parquet(f"{folder}/in"), os.getpid()
    if point == "while tasks run":
        rows = rows.mapInArrow(lambda _: die(driver), rows.schema)
    elif point == "before Spark's commit":
        publish = Write.publish_tasks
        Write.publish_tasks = lambda *arguments: (publish(*arguments), die(driver))
    elif point != "never":
        die_at(point)
    options = {"trigger": {"availableNow": True}, "max_records_per_file": 40}
    sparktfrecord.stream_write_tfrecord(
        rows, path, f"{folder}/progress", **options
    ).awaitTermination()


if __name__ == "__main__":
    writer, path, mode, point = sys.argv[1:]
    if writer == "spark":
        write_on_spark(path, mode, point)
    elif writer == "stream":
        stream(path, mode, point)
    else:
        die_at(point)
        if writer == "job":
            predict(path, mode)
        else:
            write_ids(range(ROWS), path, mode, 7000)
