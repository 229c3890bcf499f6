"""Where the peers come from. None is in the project's environment."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from timing import CACHE

TOOLS = Path(__file__).parents[1] / "tools"
CONNECTOR = "com.linkedin.spark.datasources.tfrecord.DefaultSource"
CONNECTOR_PACKAGE = "com.linkedin.sparktfrecord:spark-tfrecord_2.13:0.7.0"
TFX_BSL = "tfx-bsl==1.21.0"
TFDV = "tensorflow-data-validation==1.16.1"
LOADERS = ["grain==0.2.19", "array-record", "datasets==5.3.0", "tfrecord==1.14.6"]


@cache
def tfx_bsl_coders():
    """Install only its compiled coders, which need no more than pyarrow."""
    folder = CACHE / TFX_BSL
    if not folder.exists():
        _install(sys.executable, "--no-deps", "--target", folder, TFX_BSL)
    sys.path.append(str(folder))
    from tfx_bsl.cc.tfx_bsl_extension import coders

    return coders


def tfdv_python():
    """TensorFlow Data Validation has no build for our Python."""
    return own_python(TFDV, "3.11", [TFDV, "dill", "crcmod", "setuptools<81"])


def own_python(name, version, packages):
    """Return a Python for peers whose libraries must not mix with ours."""
    folder = _environment(name, f"python={version}")
    if not (folder / "complete").exists():
        _install(folder, *packages)
        (folder / "complete").touch()
    return folder / "bin" / "python"


def r_with_parquet():
    """Return an R that has arrow and nanoparquet."""
    packages = ["r-base=4.4", "r-arrow", "r-nanoparquet", "r-bit64"]
    return _environment("r-parquet", *packages) / "bin" / "R"


def _environment(name, *packages):
    subprocess.run([TOOLS / "create-environment", CACHE / name, *packages], check=True, timeout=900)
    return CACHE / name


def _install(python, *arguments):
    command = ["uv", "pip", "install", "--quiet", "--system-certs", "--python", python]
    subprocess.run([*command, *arguments], check=True, timeout=900)


def connector_setting():
    if jar := os.environ.get("SPARK_TFRECORD_JAR"):
        return {"spark.jars": jar}
    return {"spark.jars.packages": CONNECTOR_PACKAGE}


def consume(table):
    table.write.format("noop").mode("overwrite").save()


@cache
def spark_session(with_connector=True):
    """Return a session, and whether it has the connector."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.memory": "4g",
        "spark.ui.showConsoleProgress": "false",
        "spark.hadoop.parquet.page.verify-checksum.enabled": "true",
        "spark.log.level": "ERROR",
    }
    try:
        extra = connector_setting() if with_connector else {}
        builder = SparkSession.Builder().master("local[2]").config(map=settings | extra)
        return builder.getOrCreate(), with_connector
    except PySparkRuntimeError:
        if not with_connector:
            raise
        print(f"| {CONNECTOR_PACKAGE} is out of reach: set SPARK_TFRECORD_JAR | | | | | |")
        return spark_session(with_connector=False)
