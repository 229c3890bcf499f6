"""Spark's types, in their JSON form, to logical types and back. Needs no pyspark."""

from typing import Any

import pyarrow as pa

from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.schema.ddl import parse_type
from sparktfrecord.schema.types import VECTOR, map_scalars, type_name, unsupported

_VECTOR_CLASSES = (
    "org.apache.spark.ml.linalg.VectorUDT",
    "org.apache.spark.mllib.linalg.VectorUDT",
)
_MAX_SPARK_PRECISION = 38
_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.int64(),
}
_SPARK_NAMES = {
    pa.null(): "void",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
}


def schema_from_spark(struct: dict[str, Any]) -> pa.Schema:
    fields = struct["fields"]
    return pa.schema([(one["name"], _from_spark(one["type"], one["name"])) for one in fields])


def lenient_schema_from_spark(struct: dict[str, Any]) -> pa.Schema:
    """Give the null type to unsupported columns, which matter only if they are chosen."""
    fields = []
    for field in struct["fields"]:
        try:
            fields.append((field["name"], _from_spark(field["type"], field["name"])))
        except SchemaError:
            fields.append((field["name"], pa.null()))
    return pa.schema(fields)


def _from_spark(spark_type: Any, column: str) -> pa.DataType:
    match spark_type:
        case {"type": "array", "elementType": item}:
            return pa.list_(_from_spark(item, column))
        case {"type": "map", "keyType": key, "valueType": item} if key != "void":
            return pa.map_(_from_spark(key, column), _from_spark(item, column))
        case {"type": "struct", "fields": fields}:
            return pa.struct([(one["name"], _from_spark(one["type"], column)) for one in fields])
        case {"type": "udt", "class": name} if name in _VECTOR_CLASSES:
            return VECTOR
        case str(name):
            try:
                return parse_type(name)
            except ArgumentError:
                raise unsupported(column, name) from None
    raise unsupported(column, spark_type.get("class") or spark_type["type"])


def nearest_spark_type(data_type: pa.DataType, column: str) -> pa.DataType:
    """Return the logical type that holds the same values and that Spark has."""

    def nearest(scalar: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(scalar):
            return pa.string()
        if pa.types.is_decimal(scalar) and not (
            0 <= scalar.scale <= scalar.precision <= _MAX_SPARK_PRECISION
        ):
            raise SchemaError(
                f'Column "{column}" is {type_name(scalar)}, which Spark cannot hold. '
                "Give it another type in `schema`."
            )
        return _SIGNED.get(scalar, scalar)

    return map_scalars(data_type, nearest)


def schema_to_spark(fields: pa.Schema | pa.StructType) -> dict[str, Any]:
    return {
        "type": "struct",
        "fields": [
            {"name": field.name, "type": _to_spark(field.type), "nullable": True, "metadata": {}}
            for field in fields
        ],
    }


def _to_spark(data_type: pa.DataType) -> Any:
    if data_type == VECTOR:
        return {
            "type": "udt",
            "class": _VECTOR_CLASSES[0],
            "pyClass": "pyspark.ml.linalg.VectorUDT",
        }
    if pa.types.is_struct(data_type):
        return schema_to_spark(data_type)
    if pa.types.is_map(data_type):
        key, item = _to_spark(data_type.key_type), _to_spark(data_type.item_type)
        return {"type": "map", "keyType": key, "valueType": item, "valueContainsNull": True}
    if pa.types.is_list(data_type):
        return {
            "type": "array",
            "elementType": _to_spark(data_type.value_type),
            "containsNull": True,
        }
    return _SPARK_NAMES.get(data_type) or type_name(data_type)
