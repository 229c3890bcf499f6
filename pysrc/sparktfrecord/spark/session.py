"""What we need of a Spark session: a supported version, and our code on its executors."""

import hashlib
import os
import sys
import threading
import weakref
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import sparktfrecord
from sparktfrecord.files.locations import private_folder
from sparktfrecord.spark.internals import is_classic, scala_context
from sparktfrecord.spark.kernels import send_kernels
from sparktfrecord.spark.versions import check_spark_version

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
        context = spark.sparkContext
        if "PYSPARK_PYTHON" not in os.environ:
            configured = context.getConf().get("spark.pyspark.python", "")
            own = sys.executable if runs_on_driver(spark) else ""
            context.pythonExec = configured or own or context.pythonExec
    send = (
        spark.sparkContext.addPyFile
        if is_classic(spark)
        else partial(spark.addArtifacts, pyfile=True)
    )
    send(_core_archive())
    if not runs_on_driver(spark):
        send_kernels(send)


@cache
def _core_archive() -> str:
    """Zip this package, so that executors need only the libraries it uses."""
    root = Path(sparktfrecord.__file__).resolve().parent
    sources = {
        path.relative_to(root.parent): path.read_bytes() for path in sorted(root.rglob("*.py"))
    }
    digest = hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]
    archive = private_folder() / f"sparktfrecord-{digest}.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for path, content in sources.items():
            zipped.writestr(zipfile.ZipInfo(path.as_posix()), content)
    return str(archive)


def parallelism(spark: SparkSession) -> int:
    if is_classic(spark):
        return spark.sparkContext.defaultParallelism
    # A Connect client cannot ask, but a range is cut into that many parts.
    return spark.range(1 << 16).selectExpr("spark_partition_id()").distinct().count()
