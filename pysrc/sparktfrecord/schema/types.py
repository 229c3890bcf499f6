"""Logical column types: the Arrow types that remain once physical layout is set aside."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import LimitError, SchemaError
from sparktfrecord.limits import MAX_NESTING

# How Spark stores an ML vector, in Arrow and in Parquet.
VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
# Other extension types give their storage a meaning that the records would lose.
_PLAIN_EXTENSIONS = ("arrow.fixed_shape_tensor", "arrow.json", "arrow.uuid")
NAMED_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    **{name: pa.type_for_alias(name) for name in ("int8", "int16", "int32", "int64")},
    **{name: pa.type_for_alias(name) for name in ("uint8", "uint16", "uint32", "uint64")},
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "vector": VECTOR,
}
_TYPE_NAMES = {data_type: name for name, data_type in NAMED_TYPES.items()}


def factor(ordered: bool = False) -> pa.DataType:
    return pa.dictionary(pa.int32(), pa.string(), ordered)


def decimal(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def is_wide_number(data_type: pa.DataType) -> bool:
    """Say whether the type has values that a 32-bit float may not hold."""
    return bool(pa.types.is_float64(data_type) or pa.types.is_decimal(data_type))


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(
        data_type,
        pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType,
    ) or pa.types.is_large_list_view(data_type)


def permutation_of(data_type: pa.DataType) -> list[int] | None:
    """For a tensor that is stored transposed, return the stored axis of each of its own axes."""
    order = data_type.permutation if isinstance(data_type, pa.FixedShapeTensorType) else None
    return list(order) if order and list(order) != sorted(order) else None


def logical_type(data_type: pa.DataType, column: str, nesting: int = 0) -> pa.DataType:
    """Return the type that `data_type` is read back as, or refuse it by its column's name."""
    if nesting > MAX_NESTING:
        raise LimitError(f'Column "{column}" nests deeper than {MAX_NESTING} levels. Flatten it.')

    def inner(child: pa.DataType) -> pa.DataType:
        return logical_type(child, column, nesting + 1)

    if data_type in _TEXT:
        return pa.string()
    if data_type in _BYTES or pa.types.is_fixed_size_binary(data_type):
        return pa.binary()
    if pa.types.is_float16(data_type):
        return pa.float32()
    if pa.types.is_date(data_type):
        return pa.date32()
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    if pa.types.is_decimal(data_type):
        return decimal(data_type.precision, data_type.scale)
    if pa.types.is_dictionary(data_type):
        labels = inner(data_type.value_type)
        return factor(data_type.ordered) if labels == pa.string() else labels
    if pa.types.is_run_end_encoded(data_type):
        return inner(data_type.value_type)
    if pa.types.is_map(data_type):
        return pa.map_(inner(data_type.key_type), inner(data_type.item_type))
    if is_list(data_type):
        return pa.list_(inner(data_type.value_type))
    if pa.types.is_struct(data_type) and data_type.num_fields:
        return pa.struct([(field.name, inner(field.type)) for field in data_type])
    if isinstance(data_type, pa.BaseExtensionType):
        order = permutation_of(data_type)
        # pyarrow writes a permutation of three axes or more one way round, and reads it the other.
        if order and (nesting or [order[axis] for axis in order] != sorted(order)):
            raise SchemaError(
                f'Column "{column}" holds transposed tensors whose order of axes is not certain. '
                "Give the NumPy array itself, or make the column from a contiguous copy."
            )
        if data_type.extension_name in _PLAIN_EXTENSIONS:
            return inner(data_type.storage_type)
    elif data_type in _TYPE_NAMES:
        return data_type
    raise unsupported(column, str(data_type))


def unsupported(column: str, type_name: str) -> SchemaError:
    return SchemaError(
        f'Column "{column}" has the type {type_name}, which TFRecord cannot hold. '
        "Drop the column, or cast it to a number or a string."
    )


def map_scalars(
    data_type: pa.DataType, convert: Callable[[pa.DataType], pa.DataType]
) -> pa.DataType:
    """Return a logical type with each scalar in it converted."""
    if data_type == VECTOR:
        return data_type
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, map_scalars(field.type, convert)) for field in data_type])
    if pa.types.is_map(data_type):
        return pa.map_(*(field.type for field in map_scalars(data_type.field(0).type, convert)))
    if pa.types.is_list(data_type):
        return pa.list_(map_scalars(data_type.value_type, convert))
    return convert(data_type)


def common_type(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    """Return a type that holds the values of both with their meaning, if there is one."""
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    pair = (left, right)
    if all(map(pa.types.is_integer, pair)):
        return pa.int64()
    if all(map(pa.types.is_floating, pair)):
        return pa.float64()
    if all(map(pa.types.is_decimal, pair)):
        scale = max(left.scale, right.scale)
        return decimal(min(76, scale + max(one.precision - one.scale for one in pair)), scale)
    if all(one == pa.string() or pa.types.is_dictionary(one) for one in pair):
        return pa.string()
    if all(map(pa.types.is_timestamp, pair)) and left.tz and right.tz:
        return pa.timestamp("us", "UTC")
    if all(map(pa.types.is_list, pair)):
        item = common_type(left.value_type, right.value_type)
        return None if item is None else pa.list_(item)
    if all(map(pa.types.is_struct, pair)) and left.names == right.names:
        members = [common_type(a.type, b.type) for a, b in zip(left, right, strict=True)]
        if all(member is not None for member in members):
            return pa.struct(zip(left.names, members, strict=True))
    return None


def type_to_json(data_type: pa.DataType) -> Any:
    if data_type in _TYPE_NAMES:
        return _TYPE_NAMES[data_type]
    if pa.types.is_timestamp(data_type):
        return {"timestamp": data_type.tz}
    if pa.types.is_decimal(data_type):
        return {"decimal": [data_type.precision, data_type.scale]}
    if pa.types.is_dictionary(data_type):
        return {"factor": "ordered" if data_type.ordered else "unordered"}
    if pa.types.is_map(data_type):
        return {"map": [type_to_json(data_type.key_type), type_to_json(data_type.item_type)]}
    if pa.types.is_list(data_type):
        return {"array": type_to_json(data_type.value_type)}
    return {"struct": [[field.name, type_to_json(field.type)] for field in data_type]}


def type_from_json(encoded: Any) -> pa.DataType:
    match encoded:
        case str(name):
            return NAMED_TYPES[name]
        case {"timestamp": zone}:
            return pa.timestamp("us", zone)
        case {"decimal": [precision, scale]}:
            return decimal(precision, scale)
        case {"factor": order}:
            return factor(order == "ordered")
        case {"map": [key, item]}:
            return pa.map_(type_from_json(key), type_from_json(item))
        case {"array": item}:
            return pa.list_(type_from_json(item))
        case {"struct": fields}:
            return pa.struct([(name, type_from_json(member)) for name, member in fields])
    raise ValueError(f"unknown type {encoded!r}")


def type_name(data_type: pa.DataType) -> str:
    """Name a logical type as Spark's DDL would."""
    if data_type in _TYPE_NAMES:
        return _TYPE_NAMES[data_type]
    if pa.types.is_timestamp(data_type):
        return "timestamp" if data_type.tz else "timestamp_ntz"
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision},{data_type.scale})"
    if pa.types.is_dictionary(data_type):
        return "factor"
    if pa.types.is_map(data_type):
        return f"map<{type_name(data_type.key_type)},{type_name(data_type.item_type)}>"
    if pa.types.is_list(data_type):
        return f"array<{type_name(data_type.value_type)}>"
    return f"struct<{','.join(f'{field.name}:{type_name(field.type)}' for field in data_type)}>"
