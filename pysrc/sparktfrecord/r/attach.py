"""A PySpark session over the JVM of a sparklyr connection."""

import contextlib
import importlib.metadata
import secrets
import socket
import sys
import warnings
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
    # No pandas table of an R user's goes through Spark, so this is no concern of theirs.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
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


def is_this_machine(host: str) -> bool:
    """Only a machine's own addresses can be bound."""
    with contextlib.suppress(OSError):
        for family, kind, _, _, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(address)
                return True
    return False


def attach(port: int, secret: str) -> Any:
    """Only now may pyspark be imported."""
    from sparktfrecord.spark.internals import Attachment

    try:
        socket.create_connection(("127.0.0.1", port)).close()
    except ConnectionRefusedError:
        raise SetupError(
            "The Spark driver must run on the same machine as R, but it is behind a tunnel or in "
            "another container. Run R beside the driver, or use Spark Connect."
        ) from None
    return Attachment(port, secret)
