"""What we need of a Spark session: a supported version, and our code on its executors."""

import contextlib
import hashlib
import importlib.resources
import os
import shutil
import sys
import threading
import weakref
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import sparktfrecord
from sparktfrecord.files.locations import private_folder
from sparktfrecord.spark.internals import is_classic, scala_context
from sparktfrecord.spark.kernels import send_kernels
from sparktfrecord.spark.versions import check_spark_version

_TASKS_PYTHON = "spark.sql.execution.pyspark.python"

_done: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def backquoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def runs_on_driver(spark: SparkSession) -> bool:
    return is_classic(spark) and bool(scala_context(spark).isLocal())


def prepare(spark: SparkSession) -> None:
    """Make a session ready to run our tasks. Only the first call does anything."""
    once_per_session(spark, "the core", _send_core)


def once_per_session(spark: SparkSession, key: str, action: Callable[[SparkSession], None]) -> None:
    """Other threads wait for the first call, so that none runs a job before it is done."""
    with _lock:
        done = _done.setdefault(spark.sparkContext if is_classic(spark) else spark, set())
        if key not in done:
            action(spark)
            done.add(key)


def _send_core(spark: SparkSession) -> None:
    check_spark_version(spark.version)
    if is_classic(spark):
        _choose_python(spark)
        _send_pyspark_to_yarn(spark)
    send = (
        spark.sparkContext.addPyFile
        if is_classic(spark)
        else partial(spark.addArtifacts, pyfile=True)
    )
    send(_core_archive())
    if not runs_on_driver(spark):
        send_kernels(send)


def _choose_python(spark: SparkSession) -> None:
    """As in spark-submit, the setting comes before the variable. PySpark reads only the latter."""
    context = spark.sparkContext
    if configured := context.getConf().get("spark.pyspark.python", ""):
        context.pythonExec = configured
    elif "PYSPARK_PYTHON" not in os.environ and runs_on_driver(spark):
        context.pythonExec = sys.executable


def _send_pyspark_to_yarn(spark: SparkSession) -> None:
    """YARN's hosts have no Spark home, and Spark sends pyspark only if Python started it."""
    context = spark.sparkContext
    if context.master != "yarn" or context.getConf().get("spark.yarn.isPython") == "true":
        return
    home = context.sparkHome or os.environ.get("SPARK_HOME", "")
    archives = sorted(Path(home, "python", "lib").glob("*.zip")) if home else []
    for archive in archives:
        context.addFile(archive.as_uri())
    # They arrive in the folder where Python starts.
    paths = [*(archive.name for archive in archives), context.environment.get("PYTHONPATH")]
    context.environment["PYTHONPATH"] = ":".join(filter(None, paths))


@contextlib.contextmanager
def planning_on_driver(spark: SparkSession) -> Iterator[None]:
    """Register a data source within this, since Spark runs its Python on the driver as well.

    The executors' Python may not be there, as when it comes from an archive.
    """
    if not is_classic(spark) or shutil.which(spark.sparkContext.pythonExec):
        yield
        return
    context = spark.sparkContext
    on_executors = context.pythonExec
    if not spark.conf.get(_TASKS_PYTHON, None):
        spark.conf.set(_TASKS_PYTHON, on_executors)
    context.pythonExec = sys.executable
    try:
        yield
    finally:
        context.pythonExec = on_executors


@cache
def _core_archive() -> str:
    """Zip this package, so that executors need only the libraries it uses."""
    sources = dict(_sources(importlib.resources.files(sparktfrecord), sparktfrecord.__name__))
    digest = hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]
    archive = private_folder() / f"sparktfrecord-{digest}.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for path, content in sources.items():
            zipped.writestr(zipfile.ZipInfo(path), content)
    return str(archive)


def _sources(folder: Any, path: str) -> Iterator[tuple[str, bytes]]:
    """The package may itself have come from an archive, as with `spark-submit --py-files`."""
    for entry in sorted(folder.iterdir(), key=lambda one: one.name):
        if entry.is_dir():
            yield from _sources(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{path}/{entry.name}", entry.read_bytes()


def parallelism(spark: SparkSession) -> int:
    if is_classic(spark):
        return spark.sparkContext.defaultParallelism
    # A Connect client cannot ask, but a range is cut into that many parts.
    return spark.range(1 << 16).selectExpr("spark_partition_id()").distinct().count()
