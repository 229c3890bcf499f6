"""The session's settings that change what Spark's own file sources read and write."""

import re
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import SparkSession

from sparktfrecord.arguments import choice
from sparktfrecord.errors import ArgumentError
from sparktfrecord.files.uris import USER_SETTING, Resolver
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

PATTERN = r"^(fs\.(defaultFS$|s3a?\.|gs\.)|spark\.sql\.(sources|files)\.|.*\.marksuccessfuljobs$)"


def session_settings(spark: SparkSession) -> dict[str, str]:
    if is_classic(spark):
        return hadoop_settings(spark, PATTERN) | {USER_SETTING: spark.sparkContext.sparkUser()}
    pairs = (
        (name.removeprefix("spark.hadoop."), value) for name, value in spark.sql("SET").collect()
    )
    return {name: value for name, value in pairs if re.match(PATTERN, name)}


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
