"""A schema that the user gives, in any of its forms, as columns."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.schema.ddl import parse_schema, parse_type
from sparktfrecord.schema.layout import Column, Layout, layout_for
from sparktfrecord.schema.spark_types import schema_from_spark
from sparktfrecord.schema.types import type_name


def given_columns(schema: Any) -> tuple[Column, ...]:
    if isinstance(schema, Layout):
        return schema.columns
    if type(schema).__name__ == "Schema" and hasattr(schema, "sparse_feature"):
        from sparktfrecord.schema.metadata import columns_from_metadata

        return columns_from_metadata(schema)
    return layout_for(_arrow_schema(schema)).columns


def _arrow_schema(schema: Any) -> pa.Schema:
    if isinstance(schema, str):
        is_spark_json = schema.lstrip().startswith("{")
        return schema_from_spark(json.loads(schema)) if is_spark_json else parse_schema(schema)
    if hasattr(schema, "jsonValue"):
        return schema_from_spark(schema.jsonValue())
    if hasattr(schema, "__arrow_c_schema__"):
        return pa.schema(schema)
    if isinstance(schema, Mapping):
        return pa.schema(
            (name, parse_type(one) if isinstance(one, str) else one) for name, one in schema.items()
        )
    raise ArgumentError(
        "`schema` must be a DDL string, column names with their types, a Spark or Arrow schema, "
        f"or a TensorFlow Metadata schema or its file, not {type(schema).__name__}."
    )


def stored_like(given: Column, written: Column | None) -> Column:
    """Return a given column, set to read the form that its manifest says it was stored in."""
    if written is None:
        return given
    if given.name != written.name:
        raise SchemaError(
            f'`schema` names "{given.name}", which was written as "{written.name}". Spell it so.'
        )
    adapted = replace(
        given,
        exact=given.exact or written.exact,
        sparse=written.sparse,
        as_bits=given.as_bits or written.as_bits,
    )
    stored = {feature.name: feature for feature in written.features}
    is_misread = not stored.keys() & {one.name for one in adapted.features if not one.is_marker}
    for feature in adapted.features:
        if (other := stored.get(feature.name)) is not None:
            # Days would pass for microseconds, and nested arrays for flat ones.
            are_times = pa.types.is_temporal(feature.type) and pa.types.is_temporal(other.type)
            is_misread |= are_times and feature.type.id != other.type.id
            is_misread |= other.is_marker != feature.is_marker
    if is_misread:
        raise SchemaError(
            f'Column "{given.name}" was written as {type_name(written.type)}, which cannot be read '
            f"as {type_name(given.type)}. Read it as written, then cast it."
        )
    return adapted
