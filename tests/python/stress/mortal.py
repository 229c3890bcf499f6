"""A writer that is killed at a given point. Takes "local" or "spark", a path, a mode, the point.

A point is a count of changes to the store, or the name of a stage of the commit.
"""

import itertools
import os
import signal
import sys

import psutil

import sparktfrecord
from sparktfrecord.storage.locations import Location

ROWS = 20_000
# The change that each stage begins with: a method, the end of the name, and which such call.
STAGES = {
    "before the draft": ("move_to", ".draft", 1),
    "before the journal": ("move_to", ".journal", 1),
    "between shards": ("move_to", ".tfrecord", 3),
    "before the commit": ("move_to", ".json", 1),
    "after the commit": ("delete", ".staging", 1),
    "before the journal goes": ("delete", ".journal", 1),
}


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
            place = arguments[name == "move_to"]
            if method in (None, name) and place.name.endswith(ending) and next(calls) == number:
                die(os.getpid())
            return change(*arguments, **named)

        setattr(Location, name, step)

    for name in ("create", "move_to", "delete", "make_folder"):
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
    sparktfrecord.spark_write_tfrecord(table, path, mode=mode)


if __name__ == "__main__":
    writer, path, mode, point = sys.argv[1:]
    if writer == "spark":
        write_on_spark(path, mode, point)
    else:
        die_at(point)
        sparktfrecord.write_tfrecord(
            {"id": range(ROWS)}, path, mode=mode, max_records_per_file=7000
        )
