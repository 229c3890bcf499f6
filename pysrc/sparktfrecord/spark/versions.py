"""The Spark versions that we support. Imports no pyspark, since it helps to choose one."""

from sparktfrecord.errors import SetupError


def release(version: str) -> tuple[int, int]:
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def check_spark_version(version: str) -> None:
    if not (3, 5) <= release(version) < (5, 0):
        raise SetupError(f"Spark {version} is not supported. Use Spark 3.5 or 4.x.")
