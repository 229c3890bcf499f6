"""A PySpark session over the JVM of a sparklyr connection."""

import importlib.metadata
import secrets
import sys
from pathlib import Path
from typing import Any

from sparktfrecord.errors import SetupError
from sparktfrecord.spark.versions import check_spark_version, release


def new_secret() -> str:
    """R's random numbers follow `set.seed()`, so the gateway's secret is made here."""
    return secrets.token_hex(32)


def use_pyspark_of(version: str, spark_home: str | None) -> None:
    """See that `import pyspark` gives the JVM's own version."""
    check_spark_version(version)
    if spark_home and "pyspark" not in sys.modules and _installed_version() != version:
        sys.path[:0] = map(str, sorted(Path(spark_home, "python", "lib").glob("*.zip")))
    try:
        import pyspark
    except ModuleNotFoundError:
        raise SetupError(f"Python has no pyspark. Install pyspark {version} there.") from None
    if release(pyspark.__version__) != release(version):
        raise SetupError(
            f"Python has loaded pyspark {pyspark.__version__}, but the connection runs Spark "
            f"{version}. Restart R, and connect to that Spark first."
        )


def _installed_version() -> str | None:
    try:
        return importlib.metadata.version("pyspark")
    except importlib.metadata.PackageNotFoundError:
        return None


def attach(port: int, secret: str) -> Any:
    """Only now may pyspark be imported."""
    from sparktfrecord.spark.internals import Attachment

    return Attachment(port, secret)
