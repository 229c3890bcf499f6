"""Spark drivers in processes of their own, since a JVM keeps its network and Hadoop's settings."""

import contextlib
import multiprocessing
import os
import subprocess
import traceback
from pathlib import Path

import psutil

import sparktfrecord as st

_CALL_SECONDS = 600
# Small and quick to start, since several JVMs share the machine.
JAVA_OPTIONS = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.executor.cores": "1",
    "spark.executor.memory": "600m",
    "spark.executor.extraJavaOptions": JAVA_OPTIONS,
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
}


@contextlib.contextmanager
def python_driver(master, settings, environment, folder, network_of=None):
    """Yield `run(function, *arguments)`, which gives the function a session first.

    `network_of` is the id of a process whose network namespace the driver joins.
    """
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        process = psutil.Process(pool.apply(os.getpid))

        def run(function, *arguments):
            return pool.apply_async(_with_session, (function, *arguments)).get(_CALL_SECONDS)

        try:
            start = (master, SETTINGS | settings, environment, folder, network_of)
            pool.apply_async(_connect, start).get(_CALL_SECONDS)
            yield run
            run(_stop)
        finally:
            end(process.children(recursive=True))


def run_r(source, *arguments, environment, folder, before=()):
    """Run an R script that finds its arguments in `args`, and return what it prints."""
    (script := Path(folder, "job.R")).write_text(f"args <- commandArgs(TRUE)\n{source}")
    done = subprocess.run(
        [*before, "Rscript", str(script), *map(str, arguments)],
        env=os.environ | environment,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=_CALL_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def end(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def doubling_model(folder):
    import tensorflow as tf

    from models import saved

    return saved(folder, lambda id: {"twice": id * 2}, id=([None], tf.int64))


def write_read_and_score(spark, path, model):
    st.spark_write_tfrecord(spark.range(0, 100, 1, 4), path)
    scored = st.spark_tf_predict(st.spark_read_tfrecord(spark, path).repartition(2), model)
    return sorted(map(tuple, scored.collect()))


def files_that_executors_load(spark):
    """Return the program and the shared libraries of a Python on the executors."""

    def loaded(batches):
        import pyarrow as pa

        lines = Path("/proc/self/maps").read_text().splitlines()
        files = sorted({line[line.index("/") :] for line in lines if "/" in line})
        yield pa.record_batch([pa.array(files)], names=["file"])

    return {row.file for row in spark.range(0, 2, 1, 2).mapInArrow(loaded, "file string").collect()}


def _connect(master, settings, environment, folder, network_of):
    from pyspark.sql import SparkSession

    if network_of:
        with Path(f"/proc/{network_of}/ns/net").open() as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
    os.chdir(folder)
    os.environ.update(environment)
    settings = settings | {"spark.driver.extraJavaOptions": JAVA_OPTIONS}
    SparkSession.builder.master(master).config(map=settings).getOrCreate()


def _with_session(function, *arguments):
    from pyspark.sql import SparkSession

    try:
        return function(SparkSession.builder.getOrCreate(), *arguments)
    except st.TFRecordError:
        raise
    except Exception:
        # An error that holds a JVM object cannot be pickled.
        raise RuntimeError(traceback.format_exc()) from None


def _stop(spark):
    spark.stop()
