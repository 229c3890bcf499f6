"""`tfrecord_sitrep()`: what is installed where, and how to mend what is not."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparktfrecord.errors import SetupError, TFRecordError
from sparktfrecord.spark.versions import check_spark_version, release

_REQUIRED = ("numba", "pyarrow", "isal", "platformdirs", "tqdm")
_OPTIONAL = {
    "pandas": "Spark",
    "botocore": "writing to S3",
    "datasketches": "statistics",
    "sqlglot": "filters",
    "tensorflow": "training and scoring",
    "tensorflow_metadata": "TensorFlow Metadata schemas",
}
_DRIVER_ONLY = ("botocore", "sqlglot", "tensorflow_metadata")
_JAVA_SECONDS = 30


@dataclass(frozen=True)
class Check:
    name: str
    found: str
    # What to do about it; empty if all is well.
    remedy: str = ""


@dataclass(frozen=True, repr=False)
class Sitrep:
    checks: list[Check]

    def __repr__(self) -> str:
        return "\n".join(
            f"[{'!!' if one.remedy else 'ok'}] {one.name}: {one.found}"
            + (f"\n     {one.remedy}" if one.remedy else "")
            for one in self.checks
        )


def tfrecord_sitrep(spark: Any = None) -> Sitrep:
    """Report on Java, Spark, Python and its libraries, and say how to mend each problem.

    Args:
        spark: A Spark session, to report on its executors too.
    """
    version = _spark_version(spark)
    checks = [_java(version), _spark(version), *_python("Driver")]
    return Sitrep(checks + (_executors(spark) if spark is not None else []))


def _spark_version(spark: Any) -> str | None:
    if spark is not None:
        return str(spark.version)
    jars = Path(os.environ.get("SPARK_HOME", "."), "jars").glob("spark-core_*.jar")
    return next((jar.stem.split("-", 2)[2] for jar in jars), None) or _version("pyspark")


def _spark(version: str | None) -> Check:
    if version is None:
        remedy = "For the Spark functions, install pyspark, or in R run sparklyr::spark_install()."
        return Check("Spark", "not found", remedy)
    try:
        check_spark_version(version)
    except SetupError as error:
        return Check("Spark", version, str(error))
    return Check("Spark", version)


def _java(spark_version: str | None) -> Check:
    needed = 8 if spark_version and release(spark_version) < (4, 0) else 17
    remedy = f"For the Spark functions, install Java {needed} or later and set JAVA_HOME."
    home = os.environ.get("JAVA_HOME")
    if not (java := shutil.which("java", path=home and str(Path(home, "bin")))):
        return Check("Java", "not found", remedy)
    output = subprocess.run(
        [java, "-version"], capture_output=True, text=True, timeout=_JAVA_SECONDS
    )
    if not (match := re.search(r'version "((?:1\.)?(\d+)[^"]*)"', output.stderr)):
        return Check("Java", f"{java} does not run", remedy)
    return Check("Java", match[1], remedy if int(match[2]) < needed else "")


def _version(module: str) -> str | None:
    if importlib.util.find_spec(module) is None:
        return None
    for distribution in (module, f"{module}-cpu"):
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            continue
    return "installed"


def _python(place: str) -> list[Check]:
    checks = [Check(f"{place} Python", f"{platform.python_version()} at {sys.executable}")]
    for module in (*_REQUIRED, *_OPTIONAL):
        use = f"For {_OPTIONAL[module]}, run" if module in _OPTIONAL else "Run"
        remedy = (
            ""
            if (version := _version(module))
            else f"{use} {sys.executable} -m pip install {module}"
        )
        checks.append(Check(f"{place} {module}", version or "not found", remedy))
    return checks


def _executors(spark: Any) -> list[Check]:
    from sparktfrecord.spark.jobs import SparkWorkers

    try:
        workers = SparkWorkers(spark, "Checking", progress=False)
        reports = workers.map(_on_executor, range(workers.count))
    except TFRecordError as error:
        return [Check("Executors", "cannot run our tasks", str(error))]
    return list(dict.fromkeys(check for report in reports for check in report))


def _on_executor(task: int) -> list[Check]:
    return [check for check in _python("Executor") if not check.name.endswith(_DRIVER_ONLY)]
