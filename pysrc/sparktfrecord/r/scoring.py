"""What `inputs` can choose from, as tables with no rows for tidyselect."""

from typing import Any

from sparktfrecord.batch_job import input_shards
from sparktfrecord.features.plan_file import as_plan
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.inputs import input_schema
from sparktfrecord.predict.preparation import prepared_schema
from sparktfrecord.r.to_r import Node, prototype
from sparktfrecord.schema.spark_types import lenient_schema_from_spark


def table_prototype(table: Any) -> Node:
    return prototype(lenient_schema_from_spark(table.schema.jsonValue()).empty_table())


def file_prototype(patterns: Any, file_format: str | None, spark: Any) -> Node:
    resolver = Resolver()
    if spark is not None:
        from sparktfrecord.spark.settings import spark_resolver

        resolver = spark_resolver(spark)
    return prototype(input_schema(input_shards(patterns, resolver), file_format).empty_table())


def tensor_prototype(plan: Any) -> Node:
    return prototype(prepared_schema(as_plan(plan)).empty_table())
