"""`tfrecord_sitrep()`: what is installed where, and how to mend what is not."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sparktfrecord.errors import SetupError, TFRecordError
from sparktfrecord.spark.libraries import (
    ALWAYS,
    EXECUTOR_LIBRARIES,
    FOR_DISTUTILS,
    STORE_LIBRARIES,
    package_of,
)
from sparktfrecord.spark.versions import check_spark_version, release

_DRIVER_LIBRARIES = {
    ALWAYS: (*EXECUTOR_LIBRARIES[ALWAYS], "platformdirs", "tqdm"),
    FOR_DISTUTILS: EXECUTOR_LIBRARIES[FOR_DISTUTILS],
    "The Spark functions": ("pandas",),
    **STORE_LIBRARIES,
    "Statistics": ("datasketches",),
    "Filters": ("sqlglot",),
    "Training and scoring": ("tensorflow",),
    "Decoding images": ("cv2",),
    "TensorFlow Metadata schemas": ("tensorflow_metadata",),
}
_JAVA_SECONDS = 30


@dataclass(frozen=True)
class Check:
    name: str
    found: str
    # What to do about it. This is empty if all is well.
    remedy: str = ""
    # Whether only some uses need it.
    is_optional: bool = False

    @property
    def is_problem(self) -> bool:
        return bool(self.remedy) and not self.is_optional

    def __str__(self) -> str:
        if not self.remedy:
            return f"[ok] {self.name}: {self.found}"
        mark = "!!" if self.is_problem else "--"
        return f"[{mark}] {self.name}: {self.found}\n     {self.remedy}"


@dataclass(frozen=True, repr=False)
class Sitrep:
    checks: list[Check]

    def __str__(self) -> str:
        return "\n".join(map(str, self.checks))

    def __repr__(self) -> str:
        """This is short, because a console shows it below the report that was just printed."""
        problems = sum(check.is_problem for check in self.checks)
        return f"<{len(self.checks)} checks, {problems} problem{'s' * (problems != 1)}>"


def tfrecord_sitrep(
    spark: Any = None, *, spark_home: str | os.PathLike[str] | None = None, quiet: bool = False
) -> Sitrep:
    """Print a report on Java, Spark, Python and its libraries, and say how to mend each problem.

    Args:
        spark: A Spark session, to report on its executors too.
        spark_home: The folder of a Spark to check, in place of the one that PySpark would start.
        quiet: Return the report without printing it.

    Returns:
        The report. Each of its `checks` has a `name`, what was `found`, and a `remedy` that is
        empty if all is well.
    """
    version: str | None
    if spark is not None:
        version, found = str(spark.version), _supported(str(spark.version))
    elif spark_home is not None:
        version, found = _version_in(Path(spark_home)), _installation(Path(spark_home))
    else:
        version, found = _version("pyspark"), _pyspark()
    checks = [_java(version), found, *_python("Driver", _DRIVER_LIBRARIES, version)]
    report = Sitrep(checks + (_executors(spark) if spark is not None else []))
    if not quiet:
        print(report)
    return report


def _pyspark() -> Check:
    """PySpark starts the Spark in SPARK_HOME, or its own if that is not set."""
    if (own := _version("pyspark")) is None:
        return Check("Spark", "pyspark not found", _installing("The Spark functions", "pyspark"))
    if not (home := os.environ.get("SPARK_HOME")):
        return _supported(own)
    found = _installation(Path(home))
    if found.remedy or not _is_number(own) or release(found.found) == release(own):
        return found
    remedy = f"Unset SPARK_HOME, or install pyspark {found.found}."
    return Check("Spark", f"{found.found} in SPARK_HOME, but pyspark is {own}", remedy)


def _installation(home: Path) -> Check:
    if (version := _version_in(home)) is None:
        remedy = "Set SPARK_HOME to the folder that holds Spark's bin and jars folders."
        return Check("Spark", f"not found in {home}", remedy)
    return _supported(version)


def _version_in(home: Path) -> str | None:
    jars = (home / "jars").glob("spark-core_*-*.jar")
    return next((jar.stem.split("-", 2)[2] for jar in jars), None)


def _supported(version: str) -> Check:
    try:
        if _is_number(version):
            check_spark_version(version)
    except SetupError as error:
        return Check("Spark", version, str(error))
    return Check("Spark", version)


def _is_number(version: str) -> bool:
    """A library that is only on the search path, as Spark's own pyspark is, shows no version."""
    return version[:1].isdigit()


def _is_spark_3(version: str | None) -> bool:
    return version is not None and version.startswith("3.")


def _java(spark_version: str | None) -> Check:
    needed = 8 if _is_spark_3(spark_version) else 17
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
    try:
        if importlib.util.find_spec(module) is None:
            return None
    except ModuleNotFoundError:  # The package that would hold it is missing too.
        return None
    for distribution in (package_of(module), f"{module}-cpu"):
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            continue
    return "installed"


def _python(
    place: str, libraries: Mapping[str, Sequence[str]], spark_version: str | None
) -> list[Check]:
    checks = [Check(f"{place} Python", f"{platform.python_version()} at {sys.executable}")]
    needs_distutils = _is_spark_3(spark_version) and sys.version_info >= (3, 12)
    for use, modules in libraries.items():
        if use == FOR_DISTUTILS and not needs_distutils:
            continue
        for module in modules:
            version, is_optional = _version(module), use not in (ALWAYS, FOR_DISTUTILS)
            remedy = "" if version else _installing(use, module)
            checks.append(Check(f"{place} {module}", version or "not found", remedy, is_optional))
    return checks


def _installing(use: str, module: str) -> str:
    command = f"{sys.executable} -m pip install {package_of(module)}"
    return f"{use} cannot work without it. Run {command}"


def _executors(spark: Any) -> list[Check]:
    from sparktfrecord.spark.jobs import SparkWorkers

    try:
        workers = SparkWorkers(spark, "Checking", progress=False)
        reports = workers.map(partial(_on_executor, str(spark.version)), range(workers.count))
    except TFRecordError as error:
        return [Check("Executors", "cannot run our tasks", str(error))]
    return list(dict.fromkeys(check for report in reports for check in report))


def _on_executor(spark_version: str, task: int) -> list[Check]:
    return _python("Executor", {**EXECUTOR_LIBRARIES, **STORE_LIBRARIES}, spark_version)
