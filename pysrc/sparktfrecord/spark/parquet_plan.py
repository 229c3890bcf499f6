"""Recognising a table that is only a scan of Parquet files, from Spark's optimised plan."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from sparktfrecord.spark.session import is_classic

_PACKAGE = "org.apache.spark.sql.execution.datasources"
_HARMLESS_OPTIONS = {
    "path",
    "paths",
    "mergeschema",
    "basepath",
    "recursivefilelookup",
    "pathglobfilter",
}
# With any of these on, Spark reads values or columns that pyarrow would not.
_SWITCHES = (
    "spark.sql.parquet.fieldId.read.enabled",
    "spark.sql.parquet.int96TimestampConversion",
)


@dataclass(frozen=True)
class ParquetScan:
    files: list[str]
    # For each column of the table, its name in the files.
    columns: list[str]


def plain_parquet_scan(table: DataFrame) -> ParquetScan | None:
    """Return the scan if the table does no more than select and rename columns of Parquet files.

    Anything else gives None: a filter, a cached table, Delta, a partition column in use.
    """
    spark = table.sparkSession
    if not is_classic(spark) or table.isStreaming:
        return None
    plan = table._jdf.queryExecution().optimizedPlan()
    is_projection = plan.nodeName() == "Project"
    leaf = plan.child() if is_projection else plan
    if leaf.nodeName() != "LogicalRelation":
        return None
    relation = leaf.relation()
    if (
        _class_name(relation) != f"{_PACKAGE}.HadoopFsRelation"
        or _class_name(relation.fileFormat()) != f"{_PACKAGE}.parquet.ParquetFileFormat"
        or _class_name(relation.location()) != f"{_PACKAGE}.InMemoryFileIndex"
        or not set(relation.options().keys().mkString(" ").lower().split()) <= _HARMLESS_OPTIONS
        or any(str(spark.conf.get(name)).lower() == "true" for name in _SWITCHES)
    ):
        return None
    columns = _projected_columns(plan) if is_projection else table.columns
    in_files = _field_names(relation.dataSchema()) - _field_names(relation.partitionSchema())
    if columns is None or not set(columns) <= in_files:
        return None
    # As one string, because each item of a Java array would be a call of its own.
    java: Any = spark._jvm
    uris = java.scala.Predef.genericWrapArray(relation.location().inputFiles()).mkString(" ")
    return ParquetScan(sorted(unquote(uri) for uri in uris.split()), columns)


def _projected_columns(plan: Any) -> list[str] | None:
    columns = []
    expressions = plan.projectList()
    for position in range(expressions.size()):
        expression = expressions.apply(position)
        if expression.nodeName() == "Alias":
            expression = expression.child()
        if expression.nodeName() != "AttributeReference":
            return None
        columns.append(expression.name())
    return columns


def _class_name(java_object: Any) -> str:
    return str(java_object.getClass().getName())


def _field_names(java_schema: Any) -> set[str]:
    return {field["name"] for field in json.loads(java_schema.json())["fields"]}
