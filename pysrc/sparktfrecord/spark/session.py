"""What we need of a Spark session: a supported version, our code on executors, and its paths."""

import hashlib
import json
import os
import re
import sys
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import sparktfrecord
from sparktfrecord.spark.versions import check_spark_version
from sparktfrecord.storage.locations import USER_SETTING, Resolver

_FILE_SYSTEM_SETTINGS = r"^fs\.(defaultFS$|s3a\.)"

_done: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def is_classic(spark: SparkSession) -> bool:
    """Whether the session's JVM is within reach, as it is not through Spark Connect."""
    return "_jsc" in vars(spark)


def backquoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def runs_on_driver(spark: SparkSession) -> bool:
    return is_classic(spark) and bool(spark.sparkContext._jsc.sc().isLocal())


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
        context.addPyFile(_core_archive()[1])
    else:
        spark.addArtifacts(_core_archive()[1], pyfile=True)


@cache
def _core_archive() -> tuple[tempfile.TemporaryDirectory[str], str]:
    """Zip this package, so that executors need only the libraries it uses."""
    root = Path(sparktfrecord.__file__).resolve().parent
    sources = {
        path.relative_to(root.parent): path.read_bytes() for path in sorted(root.rglob("*.py"))
    }
    digest = hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]
    folder = tempfile.TemporaryDirectory(prefix="sparktfrecord-")
    archive = Path(folder.name) / f"sparktfrecord-{digest}.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for path, content in sources.items():
            zipped.writestr(zipfile.ZipInfo(path.as_posix()), content)
    return folder, str(archive)


def parallelism(spark: SparkSession) -> int:
    if is_classic(spark):
        return spark.sparkContext.defaultParallelism
    # A Connect client cannot ask, but a range is cut into that many parts.
    return spark.range(1 << 16).selectExpr("spark_partition_id()").distinct().count()


def hadoop_settings(spark: SparkSession) -> dict[str, str]:
    """Return the session's settings for file systems: the default one, S3's, and the user."""
    if is_classic(spark):
        java: Any = spark._jvm
        conf = spark._jsparkSession.sessionState().newHadoopConf()
        # As JSON, because each entry of a Java map would be a call of its own.
        mapper = java.com.fasterxml.jackson.databind.ObjectMapper()
        found = json.loads(mapper.writeValueAsString(conf.getValByRegex(_FILE_SYSTEM_SETTINGS)))
        return dict(found, **{USER_SETTING: spark.sparkContext.sparkUser()})
    pairs = (
        (name.removeprefix("spark.hadoop."), value) for name, value in spark.sql("SET").collect()
    )
    return {name: value for name, value in pairs if re.match(_FILE_SYSTEM_SETTINGS, name)}


def spark_resolver(spark: SparkSession) -> Resolver:
    """Resolve paths as the session's own readers would."""
    return Resolver(hadoop_settings(spark).get)
