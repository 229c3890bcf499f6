"""Recognising, in Spark's optimised plan, columns that come from Parquet files unchanged."""

import json
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from sparktfrecord.files.partitions import is_partition_folder, parse_folder_name
from sparktfrecord.spark.internals import is_classic, jvm, optimized_plan, table_of_plan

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
    # The files' URIs as Spark spells them, with percent-encoding.
    uris: list[str]
    # The size of all those files when Spark listed them.
    bytes: int
    # For each column of the table, its name in the files; None if Spark must supply it.
    columns: list[str | None]
    # For a table with a filter or such columns: those columns for each row that Spark keeps,
    # then the row's file and its number there.
    rest: DataFrame | None = None


def parquet_scan(table: DataFrame) -> ParquetScan | None:
    """Return the scan if the table does no more than filter Parquet files and derive columns.

    Anything else gives None: a join, a sort, a cached table, Delta.
    """
    spark = table.sparkSession
    if not is_classic(spark) or table.isStreaming:
        return None
    plan = optimized_plan(table)
    is_projection = plan.nodeName() == "Project"
    source = plan.child() if is_projection else plan
    row_filter = source if source.nodeName() == "Filter" else None
    leaf = source.child() if row_filter else source
    if leaf.nodeName() != "LogicalRelation" or not _is_plain_parquet(leaf.relation(), spark):
        return None
    relation = leaf.relation()
    # A folder's value wins over a file's column of that name, in any letter case.
    in_folders = [name.lower() for name in _field_names(relation.partitionSchema())]
    in_files = {one for one in _field_names(relation.dataSchema()) if one.lower() not in in_folders}
    listed = plan.projectList() if is_projection else plan.output()
    expressions = [listed.apply(position) for position in range(listed.size())]
    columns = [name if (name := _column_read(one)) in in_files else None for one in expressions]
    # Fetch them as one string, because each item of a Java array would be a call of its own.
    index = relation.location()
    uris = sorted(
        jvm(spark).scala.Predef.genericWrapArray(index.inputFiles()).mkString(" ").split()
    )
    if not all(_is_scanned(uri, in_folders) for uri in uris):
        return None
    scan = ParquetScan(uris, index.sizeInBytes(), columns)
    if row_filter is None and None not in columns:
        return scan
    derived = [one for one, name in zip(expressions, columns, strict=True) if name is None]
    rest = _located_rows(spark, derived, row_filter, leaf)
    return None if rest is None else replace(scan, rest=rest)


def _is_scanned(uri: str, partition_columns: list[str]) -> bool:
    """Spark also lists files that it does not scan: summaries, and those outside the partitions."""
    *folders, name = unquote(uri).split("/")
    last = folders[len(folders) - len(partition_columns) :]
    keys = [parse_folder_name(one)[0].lower() if is_partition_folder(one) else "" for one in last]
    return keys == partition_columns and not name.startswith(("_", "."))


def _is_plain_parquet(relation: Any, spark: Any) -> bool:
    return (
        _class_name(relation) == f"{_PACKAGE}.HadoopFsRelation"
        and _class_name(relation.fileFormat()) == f"{_PACKAGE}.parquet.ParquetFileFormat"
        and _class_name(relation.location()) == f"{_PACKAGE}.InMemoryFileIndex"
        and set(relation.options().keys().mkString(" ").lower().split()) <= _HARMLESS_OPTIONS
        and not any(str(spark.conf.get(name)).lower() == "true" for name in _SWITCHES)
    )


def _column_read(expression: Any) -> str | None:
    if expression.nodeName() == "Alias":
        expression = expression.child()
    return str(expression.name()) if expression.nodeName() == "AttributeReference" else None


def _located_rows(spark: Any, derived: list[Any], row_filter: Any, leaf: Any) -> DataFrame | None:
    """Have Spark run its own filter and expressions, and say where each surviving row lies."""
    sql, as_sequence = jvm(spark).org.apache.spark.sql, jvm(spark).PythonUtils.toSeq
    try:
        located = leaf.withMetadataColumns()
        source = row_filter.withNewChildren(as_sequence([located])) if row_filter else located
        expressions = as_sequence([*derived, located.metadataOutput().head()])
        rows = table_of_plan(spark, sql.catalyst.plans.logical.Project(expressions, source))
        names = [f"c{position}" for position in range(len(derived))]
        return rows.toDF(*names, "place").select(*names, "place.file_path", "place.row_index")
    except (Py4JError, PySparkException):  # These are Spark's internals, which vendors change.
        return None


def _class_name(java_object: Any) -> str:
    return str(java_object.getClass().getName())


def _field_names(java_schema: Any) -> list[str]:
    return [field["name"] for field in json.loads(java_schema.json())["fields"]]
