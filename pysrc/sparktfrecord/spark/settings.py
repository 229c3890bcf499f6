"""The session's settings that change what Spark's own file sources read and write."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import SparkSession

from sparktfrecord.arguments import choice
from sparktfrecord.errors import ArgumentError
from sparktfrecord.files.hadoop import REDACTED
from sparktfrecord.files.store_settings import HDFS_PATTERN, USER_SETTING
from sparktfrecord.files.uris import Resolver
from sparktfrecord.spark.internals import hadoop_settings, is_classic
from sparktfrecord.tfrecord.write_options import OVERWRITE, OVERWRITE_PARTITIONS, WriteOptions

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
INFERS_PARTITION_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"
MAX_RECORDS_PER_FILE = "spark.sql.files.maxRecordsPerFile"
IGNORES_CORRUPT_FILES = "spark.sql.files.ignoreCorruptFiles"
IGNORES_MISSING_FILES = "spark.sql.files.ignoreMissingFiles"
BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
QUERY_ID = "sql.streaming.queryId"
MARKS_SUCCESS = "mapreduce.fileoutputcommitter.marksuccessfuljobs"

PATTERN = (
    rf"^({HDFS_PATTERN}|fs\.(s3a?|gs|azure|viewfs|permissions)\.|google\.cloud\.auth\.|dfs\.replication$"
    r"|hadoop\.security\.credential\.provider\.path$|spark\.sql\.(sources|files)\."
    r"|.*\.marksuccessfuljobs$)"
)

# For each Connect session, what the server's own Hadoop files say. That never changes.
_site_settings: WeakKeyDictionary[SparkSession, dict[str, str | None]] = WeakKeyDictionary()


class _ConnectSettings(dict[str, str]):
    """A server lists only Spark's settings. Those of its core-site.xml are asked for by name."""

    def __init__(self, spark: SparkSession) -> None:
        pairs = (
            (key.removeprefix("spark.hadoop."), one) for key, one in spark.sql("SET").collect()
        )
        super().__init__(pair for pair in pairs if re.match(PATTERN, pair[0]))
        self._spark = spark

    def get(self, name: str, default: Any = None) -> Any:
        if name in self or not name.startswith(("fs.", "hadoop.")):
            return super().get(name, default)
        known = _site_settings.setdefault(self._spark, {})
        if name not in known:
            value = self._spark.sql(f"SET `{name.replace('`', '')}`").collect()[0][1]
            # For a name that sounds secret, the server hides even that it is not set.
            known[name] = None if value in ("<undefined>", REDACTED) else value
        return default if known[name] is None else known[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def session_settings(spark: SparkSession) -> dict[str, str]:
    if is_classic(spark):
        return hadoop_settings(spark, PATTERN) | {USER_SETTING: spark.sparkContext.sparkUser()}
    return _ConnectSettings(spark)


def spark_resolver(spark: SparkSession) -> Resolver:
    """Resolve paths as the session's own readers would."""
    return Resolver(session_settings(spark))


def is_on(settings: Mapping[str, str], name: str, default: bool = False) -> bool:
    return choice(name, settings.get(name, str(default)).strip(), ("true", "false")) == "true"


def is_dynamic(settings: Mapping[str, str]) -> bool:
    mode = settings.get(OVERWRITE_MODE, "static")
    return choice("partitionOverwriteMode", mode, ("static", "dynamic")) == "dynamic"


def as_spark_writes(options: WriteOptions, settings: Mapping[str, str]) -> WriteOptions:
    if is_dynamic(settings) and options.mode == OVERWRITE and options.layout.partition_by:
        options = replace(options, mode=OVERWRITE_PARTITIONS)
    most = settings.get(MAX_RECORDS_PER_FILE, "0").strip()
    if not most.removeprefix("-").isdecimal():
        raise ArgumentError(f"`maxRecordsPerFile` must be a whole number, not {most!r}.")
    return replace(
        options,
        max_records_per_file=options.max_records_per_file or max(0, int(most)) or None,
        marks_success=is_on(settings, MARKS_SUCCESS, default=True),
    )
