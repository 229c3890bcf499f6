"""The columns that `inputs` and `filter` can use, and scoring as a pipeline's SQL."""

from typing import Any

from sparktfrecord.batch_job import split_patterns
from sparktfrecord.features.plan_file import as_plan
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.inputs import input_listing, input_schema
from sparktfrecord.predict.preparation import prepared_schema
from sparktfrecord.r.to_r import Node, prototype
from sparktfrecord.schema.spark_types import lenient_schema_from_spark
from sparktfrecord.sources.opening import Reading


def table_prototype(table: Any) -> Node:
    return prototype(lenient_schema_from_spark(table.schema.jsonValue()).empty_table())


def file_prototype(patterns: Any, file_format: str | None, spark: Any, schema: Any = None) -> Node:
    reading = Reading(schema, takes_all_subsets=True, allows_gaps=True, resolver=_resolver(spark))
    listing = input_listing(split_patterns(patterns), file_format, reading)
    return prototype(input_schema(listing, reading).empty_table())


def tensor_prototype(plan: Any) -> Node:
    return prototype(prepared_schema(as_plan(plan)).empty_table())


def column_names(path: Any, spark: Any = None) -> list[str]:
    """Name the columns at little cost, so that R can tell them from its own variables."""
    if isinstance(path, str | list):
        return list(file_prototype(path, None, spark)["names"])
    return list(path.schema.names)


def _resolver(spark: Any) -> Resolver:
    if spark is None:
        return Resolver()
    from sparktfrecord.spark.settings import spark_resolver

    return spark_resolver(spark)


def statement(*arguments: Any, **options: Any) -> str:
    from sparktfrecord.spark.pipelines import scoring_statement

    return scoring_statement(*arguments, **options)
