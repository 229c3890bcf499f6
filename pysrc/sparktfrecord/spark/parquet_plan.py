"""Recognising, in Spark's optimised plan, columns that come from Parquet files unchanged."""

import json
import re
import uuid
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from sparktfrecord.files.partitions import is_partition_folder, parse_folder_name
from sparktfrecord.spark.internals import (
    analyzed_plan,
    is_classic,
    jvm,
    optimized_plan,
    physical_plan,
    table_of_plan,
)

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
# Steps of a plan whose rows are each one of their child's, perhaps with other columns.
_ROW_BY_ROW = {"Project", "Filter", "Join", "SubqueryAlias", "View", "ResolvedHint"}


@dataclass(frozen=True)
class ParquetScan:
    # The files' URIs as Spark spells them, with percent-encoding.
    uris: list[str]
    # The size of all those files when Spark listed them.
    bytes: int
    # For each column of the table, its name in the files; None if Spark must supply it.
    columns: list[str | None]
    # For a table with a filter, a join or such columns: those columns for each row that Spark
    # gives, then the row's file and its number there.
    rest: DataFrame | None = None


def parquet_scan(table: DataFrame) -> ParquetScan | None:
    """Return the scan if the table only filters Parquet files, derives columns and looks some up.

    Anything else gives None: a join that shuffles, a sort, a cached table, Delta.
    """
    spark = table.sparkSession
    if not is_classic(spark) or table.isStreaming:
        return None
    *steps, leaf = path = _way_to_largest_source(optimized_plan(table))
    if leaf.nodeName() != "LogicalRelation" or not _is_plain_parquet(leaf.relation(), spark):
        return None
    relation = leaf.relation()
    # A folder's value wins over a file's column of that name, in any letter case.
    in_folders = [name.lower() for name in _field_names(relation.partitionSchema())]
    in_files = {one for one in _field_names(relation.dataSchema()) if one.lower() not in in_folders}
    columns = [name if name in in_files else None for name in _columns_read(path)]
    index = relation.location()
    uris = sorted(_texts(jvm(spark).scala.Predef.genericWrapArray(index.inputFiles())))
    if not all(_is_scanned(uri, in_folders) for uri in uris):
        return None
    scan = ParquetScan(uris, index.sizeInBytes(), columns)
    kinds = {step.nodeName() for step in steps}
    if kinds <= {"Project"} and None not in columns:
        return scan
    # Spark does not promise to optimise any plan twice, and the other side of a join may be any.
    plan = analyzed_plan(table) if "Join" in kinds else path[0]
    derived = [position for position, name in enumerate(columns) if name is None]
    try:
        rest = _located_rows(spark, plan, derived, leaf)
        if rest is None or ("Join" in kinds and not _streams(physical_plan(rest), leaf)):
            return None
    except (Py4JError, PySparkException):  # These are Spark's internals, which vendors change.
        return None
    return replace(scan, rest=rest)


def _way_to_largest_source(plan: Any) -> list[Any]:
    path = [plan]
    while path[-1].nodeName() in _ROW_BY_ROW:
        children = _items(path[-1].children())
        path.append(max(children, key=_estimated_bytes) if children[1:] else children[0])
    return path


def _estimated_bytes(plan: Any) -> int:
    """Go by its largest source, since Spark's own guess at a join multiplies both sides."""
    return max(int(leaf.stats().sizeInBytes()) for leaf in _items(plan.collectLeaves()))


def _columns_read(path: list[Any]) -> list[str | None]:
    """Return, for each column at the top of a path, the leaf's column that it is, if any."""
    sources: list[int | None] = [*_ids(path[0])]
    for step, child in pairwise(path):
        passed: dict[int | None, int | None] = {one: one for one in _ids(child)}
        if step.nodeName() == "Project":
            listed = step.projectList()
            shown = zip(_ids(step), _texts(listed), _texts(step.output()), strict=True)
            for position, (own, expression, column) in enumerate(shown):
                if expression != column:
                    passed[own] = _id_copied(listed.apply(position))
        sources = [passed.get(one) for one in sources]
    names = dict(zip(_ids(path[-1]), _field_names(path[-1].schema()), strict=True))
    return [None if one is None else names.get(one) for one in sources]


def _id_copied(expression: Any) -> int | None:
    if expression.nodeName() == "Alias":
        expression = expression.child()
    return int(expression.exprId().id()) if expression.nodeName() == "AttributeReference" else None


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


def _located_rows(spark: Any, plan: Any, derived: list[int], leaf: Any) -> DataFrame | None:
    """Have Spark run the plan for the derived columns, and say where each row lies in the leaf."""
    project = jvm(spark).org.apache.spark.sql.catalyst.plans.logical.Project
    as_sequence = jvm(spark).PythonUtils.toSeq
    located = leaf.withMetadataColumns()
    place = located.metadataOutput().head()

    def with_place(step: Any) -> Any:
        if step.equals(leaf):
            return located
        children = _items(step.children()) if step.nodeName() in _ROW_BY_ROW else []
        for position, child in enumerate(children):
            if (changed := with_place(child)) is None:
                continue
            if step.nodeName() == "Project":
                return project(as_sequence([*_items(step.projectList()), place]), changed)
            children[position] = changed
            return step.withNewChildren(as_sequence(children))
        return None

    if (source := with_place(plan)) is None:
        return None
    wanted = [*map(plan.output().apply, derived), place]
    rows = table_of_plan(spark, project(as_sequence(wanted), source))
    names = [f"c{position}" for position in range(len(derived))]
    return rows.toDF(*names, "place").select(*names, "place.file_path", "place.row_index")


def _streams(plan: Any, leaf: Any) -> bool:
    """Whether Spark broadcasts all other sides, so that the leaf's rows keep their files' order."""
    while (kind := plan.nodeName()) in ("Project", "Filter", "BroadcastHashJoin"):
        is_right = kind == "BroadcastHashJoin" and plan.buildSide().toString() == "BuildLeft"
        plan = plan.children().apply(int(is_right))
    return bool(plan.children().isEmpty() and set(_ids(plan)) & set(_ids(leaf)))


def _items(sequence: Any) -> list[Any]:
    return [sequence.apply(position) for position in range(sequence.size())]


def _ids(plan: Any) -> list[int]:
    """Return the numbers by which Spark tells a step's columns from others of their names."""
    return [int(re.findall(r"#(\d+)", text)[-1]) for text in _texts(plan.output())]


def _texts(sequence: Any) -> list[str]:
    """Fetch a sequence as one string, because each item would be a call of its own."""
    separator = uuid.uuid4().hex
    text = sequence.mkString(separator)
    return text.split(separator) if text else []


def _class_name(java_object: Any) -> str:
    return str(java_object.getClass().getName())


def _field_names(java_schema: Any) -> list[str]:
    return [field["name"] for field in json.loads(java_schema.json())["fields"]]
