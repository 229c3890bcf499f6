"""Matching a table's columns to a model's inputs, before any row is read."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import match_name, names, quoted
from sparktfrecord.errors import SchemaError
from sparktfrecord.predict.graphs import ExampleFeature
from sparktfrecord.predict.signature import Port, Signature
from sparktfrecord.schema.layout import Column, Kind
from sparktfrecord.schema.types import type_name

Inputs = str | Iterable[str] | Mapping[str, str | Iterable[str]] | None


@dataclass(frozen=True)
class Feed:
    """The columns that fill one input, end to end in this order or as an Example's features."""

    port: Port
    columns: tuple[Column, ...]
    encodes: bool = False
    # For each encoded column, the feature that the model parses it as, if that is known.
    features: tuple[ExampleFeature | None, ...] = ()


class _Mismatch(Exception):
    pass


def bind(
    signature: Signature, schema: pa.Schema, inputs: Inputs, giver: str = "The table has"
) -> list[Feed]:
    """`schema` has logical types, and null for a column that has none."""
    try:
        chosen = _chosen(signature, schema.names, inputs)
        return [_feed(port, chosen.get(port.name), schema) for port in signature.inputs]
    except _Mismatch as mismatch:
        columns = [f'"{field.name}" ({type_name(field.type)})' for field in schema]
        more = f" and {len(columns) - 30} more" if len(columns) > 30 else ""
        if len(signature.inputs) == 1:
            remedy = "List the columns that fill it, in order, in `inputs`."
        elif any(port.is_unnamed for port in signature.inputs):
            remedy = (
                "List one column for each input, in order, in `inputs`, or name the model's inputs."
            )
        else:
            remedy = "Say which columns fill which input with `inputs`."
        raise SchemaError(
            f"{mismatch} The model takes {', '.join(map(str, signature.inputs))}. {giver} "
            f"{', '.join(columns[:30])}{more}. {remedy}"
        ) from None


def _chosen(signature: Signature, available: list[str], inputs: Any) -> dict[str, tuple[str, ...]]:
    ports = [port.name for port in signature.inputs]
    if isinstance(inputs, Mapping):
        if unknown := [name for name in inputs if name not in ports]:
            raise _Mismatch(f"The model has no input {quoted(unknown)}.")
        return {port: names("inputs", columns) for port, columns in inputs.items()}
    if inputs is None:
        is_only_choice = len(ports) == len(available) == 1
        return {ports[0]: tuple(available)} if is_only_choice else {}
    listed = names("inputs", inputs)
    if len(ports) == 1:
        return {ports[0]: listed}
    matches = [match_name(port, listed) for port in ports]
    if None not in matches:
        return {port: (str(match),) for port, match in zip(ports, matches, strict=True)}
    if not signature.is_ordered or len(listed) != len(ports):
        raise _Mismatch("`inputs` does not say which column goes to which input.")
    return {port: (column,) for port, column in zip(ports, listed, strict=True)}


def _feed(port: Port, chosen: tuple[str, ...] | None, schema: pa.Schema) -> Feed:
    if chosen is None and (match := match_name(port.name, schema.names)):
        chosen = (match,)
    if chosen is None and not port.record_type:
        if port.is_unnamed:
            raise _Mismatch(f"The model's {port.title} has no name by which to find its column.")
        raise _Mismatch(f'No column is named "{port.name}".')
    if absent := [name for name in chosen or () if schema.get_field_index(name) < 0]:
        raise _Mismatch(f"There is not exactly one column {quoted(absent)}.")
    columns = [Column(name, schema.field(name).type) for name in chosen or ()]
    if port.record_type:
        is_serialized = [one.features[0].type for one in columns] == [
            pa.binary()
        ] and not match_name(columns[0].name, [feature.name for feature in port.features])
        if not is_serialized:
            usable = [Column(one.name, one.type) for one in schema if one.type != pa.null()]
            return _example_feed(port, columns or usable)
    for column in columns:
        _check_kind(column, port.type)
    _check_shape(port, columns)
    return Feed(port, tuple(columns))


def _example_feed(port: Port, columns: list[Column]) -> Feed:
    if not port.features:
        return Feed(port, tuple(columns), True, (None,) * len(columns))
    by_name = {column.name: column for column in columns}
    used: dict[Column, ExampleFeature | None] = {}
    for feature in port.features:
        owner = next((one for one in columns if feature.name in one.keys), None)
        if owner is not None and owner.keys != [owner.name]:
            used[owner] = None  # It is one of several features that the column flattens to.
        elif match := match_name(feature.name, by_name):
            _check_kind(by_name[match], feature.type)
            used[by_name[match]] = feature
        elif feature.is_required:
            raise _Mismatch(f'No column is named "{feature.name}".')
    if not used:
        raise _Mismatch("No column is named as one of the model's features.")
    return Feed(port, tuple(used), True, tuple(used.values()))


def _check_kind(column: Column, wanted: pa.DataType) -> None:
    features = column.features
    is_plain = len(features) == 1 and not pa.types.is_null(features[0].type)
    if not is_plain or (features[0].kind == Kind.BYTES) != (wanted == pa.binary()):
        kind = "strings" if wanted == pa.binary() else "numbers"
        raise _Mismatch(f'Column "{column.name}" does not hold {kind} or arrays of them.')


def _check_shape(port: Port, columns: list[Column]) -> None:
    if not columns:
        raise _Mismatch(f"No column is given for {port.title}.")
    if port.shape is None:
        return
    row_shape = port.shape[1:]
    if row_shape.count(None) > 1:
        raise _Mismatch(f"A row's values cannot tell the several open sizes of {port.title}.")
    unit = math.prod(size or 1 for size in row_shape)
    scalars = sum(not pa.types.is_nested(one.type) for one in columns)
    if None in row_shape:
        fits = scalars < len(columns) or scalars % unit == 0
    else:
        fits = scalars == unit if scalars == len(columns) else scalars < unit
    if not fits:
        raise _Mismatch(
            f"The columns {quoted([one.name for one in columns])} do not fill {port.title}."
        )
