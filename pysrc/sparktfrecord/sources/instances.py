"""JSON instances, as Kubeflow batch-predict takes them, as Arrow columns."""

import base64
import binascii
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import RecordError
from sparktfrecord.limits import MAX_NESTING

_TOO_DEEP = f"The JSON nests deeper than {MAX_NESTING} levels."


def parse_instance(text: bytes) -> Any:
    try:
        return json.loads(text.decode(), object_hook=_decode_b64)
    except (ValueError, binascii.Error, TypeError) as error:
        raise RecordError(f"It is not valid UTF-8 JSON: {error}.") from None
    except RecursionError:
        raise RecordError(_TOO_DEEP) from None


def _decode_b64(members: dict[str, Any]) -> Any:
    is_encoded = len(members) == 1 and "b64" in members
    return (
        base64.b64decode("".join(members["b64"].split()), validate=True) if is_encoded else members
    )


def instance_columns(
    texts: Sequence[bytes], schema: pa.Schema, keys: Mapping[str, str], bare_name: str | None
) -> pa.RecordBatch:
    """Return each column as flat arrays, or if it is in `keys`, as the member named there.

    An instance that is not an object is the value of `bare_name`.
    """
    instances = [parse_instance(text) for text in texts]
    for index, instance in enumerate(instances):
        if not isinstance(instance, dict):
            if bare_name is None:
                wanted = [name for name in schema.names if name not in keys]
                raise RecordError(f"It must be an object with the keys {quoted(wanted)}.")
            instances[index] = {bare_name: instance}
    columns = []
    for field in schema:
        member, convert = (
            (keys[field.name], _key) if field.name in keys else (field.name, _flat_arrays)
        )
        columns.append(convert([one.get(member) for one in instances], field.with_name(member)))
    return pa.record_batch(columns, schema=schema)


def _flat_arrays(values: list[Any], field: pa.Field) -> pa.Array:
    item_type = field.type.value_type
    try:
        rows = [None if value is None else _flat(value, item_type) for value in values]
        return pa.array(rows, field.type)
    except (ValueError, TypeError, OverflowError, pa.ArrowException):
        kind = {pa.binary(): "strings", pa.int64(): "whole numbers"}.get(item_type, "numbers")
        raise RecordError(f'"{field.name}" must be {kind}, in arrays of even length.') from None


def _flat(value: Any, item_type: pa.DataType) -> Any:
    if item_type == pa.binary():
        items = np.array(value, object).ravel().tolist()
        if not all(isinstance(item, str | bytes) for item in items):
            raise TypeError
        return items
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "bif":
        raise TypeError
    with np.errstate(invalid="ignore"):
        converted = numbers.astype(item_type.to_pandas_dtype(), copy=False)
    if item_type == pa.int64() and numbers.dtype.kind == "f" and (converted != numbers).any():
        raise ValueError
    return converted


def _key(values: list[Any], field: pa.Field) -> pa.Array:
    try:
        # Arrow itself would take 1.5 for the integer 1.
        found = pa.array(values)
        if found.type == field.type or found.type == pa.null() or pa.types.is_floating(field.type):
            return found.cast(field.type)
    except (OverflowError, pa.ArrowException):
        pass
    raise RecordError(f'The key "{field.name}" is not {field.type}, as in the first record.')
