"""Working out parsed Spark SQL on Arrow batches, with Spark's types and nulls."""

import functools
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.flatten import dictionary_values
from sparktfrecord.sources.json_values import parsed_times

Value: TypeAlias = pa.Array | pa.Scalar
FAULTS = (pa.ArrowException, TypeError, KeyError, OverflowError, RecursionError)

_TIME = pa.timestamp("us")
_ARITHMETIC = {"add": pc.add_checked, "sub": pc.subtract_checked, "mul": pc.multiply_checked}
_FUNCTIONS = {
    "neg": pc.negate_checked,
    "abs": pc.abs_checked,
    "floor": pc.floor,
    "ceil": pc.ceil,
    "not": lambda values: pc.invert(truth(values)),
    "lower": pc.utf8_lower,
    "upper": pc.utf8_upper,
    "length": lambda one: (pc.binary_length if one.type == pa.binary() else pc.utf8_length)(one),
    "trim": lambda values: pc.utf8_trim(values, " "),
    "arraysize": pc.list_value_length,
    "year": pc.year,
    "quarter": pc.quarter,
    "month": pc.month,
    "day": pc.day,
    "dayofmonth": pc.day,
    "dayofweek": lambda values: pc.day_of_week(values, count_from_zero=False, week_start=7),
    "hour": pc.hour,
    "minute": pc.minute,
    "isnan": lambda values: pc.coalesce(pc.is_nan(_cast(values, pa.float64())), False),
    "paren": lambda values: values,
    "tsordstodate": lambda values: _cast(values, pa.date32()),
}
_FURTHER_ARGUMENTS = ("expression", "position", "format", "decimals")
_MATCHES = {
    "like": pc.match_like,
    "ilike": functools.partial(pc.match_like, ignore_case=True),
    "regexplike": pc.match_substring_regex,
    "startswith": pc.starts_with,
    "endswith": pc.ends_with,
    "contains": pc.match_substring,
}
_CASTS = {"DATE": pa.date32(), "TIMESTAMP": _TIME, "TIMESTAMP_NTZ": _TIME, "DOUBLE": pa.float64()}
_CASTS |= {"FLOAT": pa.float32(), "INT": pa.int32(), "BIGINT": pa.int64()}


class Evaluator:
    """`column` finds the batch's own spelling of a name."""

    def __init__(self, batch: pa.RecordBatch, column: Callable[[str], str]) -> None:
        self._batch, self._column = batch, column

    def truths(self, node: Any) -> pa.Array:
        found = truth(self.value(node))
        return found if isinstance(found, pa.Array) else pa.repeat(found, len(self._batch))

    def value(self, node: Any) -> Value:
        kind = node.key
        if kind == "column":
            name, *members = (part.name for part in node.parts)
            found = self._batch.column(self._column(name))
            return widened(pc.struct_field(found, members) if members else found)
        if kind in ("literal", "boolean", "null"):
            return _constant(node)
        if kind in ("and", "or"):
            return self._connected(kind, list(node.flatten()))
        if kind in _FUNCTIONS and not any(map(node.args.get, _FURTHER_ARGUMENTS)):
            return widened(_FUNCTIONS[kind](self.value(node.this)))
        if kind in ("cast", "trycast") and node.to.sql("spark") in _CASTS:
            return widened(_cast(self.value(node.this), _CASTS[node.to.sql("spark")]))
        if kind == "coalesce":
            parts = map(self.value, [node.this, *node.expressions])
            return functools.reduce(lambda *pair: pc.coalesce(*alike(*pair)), parts)
        if kind in ("is", "in", "between", *_MATCHES) and not node.args.get("query"):
            found = self._predicate(node, self.value(node.this))
            return pc.invert(found) if node.args.get("negate") else found
        if kind in COMPARISONS:
            return compared(kind, self.value(node.this), self.value(node.expression))
        if kind in (*_ARITHMETIC, "div", "mod"):
            return _computed(kind, self.value(node.this), self.value(node.expression))
        raise TypeError(f"{node.sql('spark')} is not supported. Store its result as a column")

    def _connected(self, kind: str, parts: list[Any]) -> pa.Array:
        found = self.truths(parts[0])
        for part in parts[1:]:
            try:
                own = self.truths(part)
            except pa.ArrowInvalid:
                # Spark passes over the rows that are decided, as in `n <> 0 AND total / n > 1`.
                is_open = pc.coalesce(found if kind == "and" else pc.invert(found), True)
                rest = Evaluator(self._batch.filter(is_open), self._column).truths(part)
                own = pc.replace_with_mask(found, is_open, rest)
            found = (pc.and_kleene if kind == "and" else pc.or_kleene)(found, own)
        return found

    def _predicate(self, node: Any, left: Value) -> Value:
        if node.key == "between":
            low, high = (self.value(node.args[name]) for name in ("low", "high"))
            return pc.and_kleene(compared("gte", left, low), compared("lte", left, high))
        if node.key == "in":
            return _among(left, [self.value(item) for item in node.expressions])
        if node.key == "is":
            return compared("nullsafeeq", left, self.value(node.expression))
        if node.expression.key != "literal":
            raise TypeError(f"the pattern in {node.sql('spark')} must be text")
        return _MATCHES[node.key](left, node.expression.name)


def truth(values: Value) -> Value:
    if values.type not in (pa.bool_(), pa.null()):
        raise TypeError(f"it gives {values.type}, and not true or false")
    return values.cast(pa.bool_())


def _constant(node: Any) -> pa.Scalar:
    constant = node.to_py()
    if isinstance(constant, Decimal) and "e" in node.name.lower():
        return pa.scalar(float(constant))
    is_huge = type(constant) is int and not -(2**63) <= constant < 2**63
    return pa.scalar(Decimal(constant) if is_huge else constant)


def widened(values: Value) -> Value:
    """Instants are taken in UTC. An unsigned 64-bit integer is a decimal, as in Spark."""
    if isinstance(values, pa.DictionaryArray):
        return dictionary_values(values).cast(pa.string())
    if pa.types.is_timestamp(values.type):
        return values.cast(_TIME)
    if values.type == pa.uint64():
        return values.cast(pa.decimal128(20, 0))
    return values.cast(pa.int64()) if pa.types.is_integer(values.type) else values


def _cast(values: Value, data_type: pa.DataType) -> Value:
    if values.type == data_type:
        return values
    if isinstance(values, pa.Scalar):
        return _cast(pa.repeat(values, 1), data_type)[0]
    if values.type == pa.string() and pa.types.is_temporal(data_type):
        return widened(parsed_times(values)).cast(data_type, safe=False)
    if pa.types.is_decimal(values.type) and pa.types.is_floating(data_type):
        # Cast by way of text, which gives the nearest double where Arrow's own cast may not.
        values = values.cast(pa.string())
    if pa.types.is_integer(data_type) and values.type not in (pa.string(), pa.int64(), pa.bool_()):
        return pc.trunc(values).cast(data_type)
    is_exact = pa.types.is_decimal(data_type) or pa.types.is_integer(data_type)
    return values.cast(data_type, safe=is_exact)


def _digits(data_type: pa.DataType) -> tuple[int, int]:
    """Return the number of digits before the point, and the number after it."""
    if pa.types.is_integer(data_type):
        return 19, 0
    return max(0, data_type.precision - data_type.scale), max(0, data_type.scale)


def common_type(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    """Return the type in which to compare two values. Text is read as the type of the other."""
    pair = (left, right)
    if left == right or right == pa.null():
        return left
    if left == pa.null():
        return right
    if pa.string() in pair:
        other = right if left == pa.string() else left
        is_fraction = pa.types.is_floating(other) or pa.types.is_decimal(other)
        return pa.float64() if is_fraction else other
    if all(map(pa.types.is_temporal, pair)):
        return _TIME
    if all(pa.types.is_integer(one) or pa.types.is_decimal(one) for one in pair):
        before, after = map(max, _digits(left), _digits(right))
        return pa.decimal256(min(76, before + after), after)
    if not all(
        pa.types.is_integer(one) or pa.types.is_decimal(one) or pa.types.is_floating(one)
        for one in pair
    ):
        raise TypeError(f"{left} and {right} cannot be compared or combined")
    return pa.float64()


def alike(left: Value, right: Value) -> tuple[Value, Value]:
    data_type = common_type(left.type, right.type)
    return _cast(left, data_type), _cast(right, data_type)


def _compared(plain: Any, among_nans: Any, left: Value, right: Value) -> Value:
    """To Spark, NaN is equal to itself and greater than any other number."""
    if left.type == pa.null():
        return left.cast(pa.bool_())
    if not pa.types.is_floating(left.type):
        return plain(left, right)
    return pc.or_(plain(left, right), among_nans(pc.is_nan(right), pc.is_nan(left)))


def _same(left: Value, right: Value) -> Value:
    """Unlike other comparisons, this takes any type beside a null."""
    are_null = pc.and_(pc.is_null(left), pc.is_null(right))
    if isinstance(right, pa.Scalar) and not right.is_valid:
        return are_null
    return pc.or_(are_null, pc.coalesce(_equal(left, right), False))


_equal = functools.partial(_compared, pc.equal, pc.and_)
_less = functools.partial(_compared, pc.less, pc.and_not)
COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": _equal,
    "neq": lambda left, right: pc.invert(_equal(left, right)),
    "lt": _less,
    "gt": lambda left, right: _less(right, left),
    "lte": lambda left, right: pc.invert(_less(right, left)),
    "gte": lambda left, right: pc.invert(_less(left, right)),
    "nullsafeeq": _same,
}


def compared(kind: str, left: Value, right: Value) -> Value:
    return COMPARISONS[kind](*alike(left, right))


def _among(left: Value, items: list[Value]) -> Value:
    is_plain = left.type in (pa.int64(), pa.string(), pa.date32())
    listed = [
        one for one in items if is_plain and isinstance(one, pa.Scalar) and one.type == left.type
    ]
    if len(listed) < len(items):
        return functools.reduce(pc.or_kleene, (compared("eq", left, item) for item in items))
    found = pc.is_in(left, pa.array(listed, left.type))
    if not all(item.is_valid for item in listed):
        found = pc.or_kleene(found, pa.scalar(None, pa.bool_()))
    return pc.if_else(pc.is_valid(left), found, None)


def _computed(kind: str, left: Value, right: Value) -> Value:
    if pa.types.is_temporal(left.type) or pa.types.is_temporal(right.type):
        raise TypeError("arithmetic on dates and times is not supported. Compare them directly")
    data_type = common_type(left.type, right.type)
    if data_type == pa.null():
        return left
    if pa.types.is_decimal(data_type) and kind in _ARITHMETIC:
        # Each keeps its own digits, which leaves room for those of the result.
        own = (_digits(data_type if one.type == pa.null() else one.type) for one in (left, right))
        left, right = map(_cast, (left, right), (pa.decimal256(sum(one), one[1]) for one in own))
        return _ARITHMETIC[kind](left, right)
    if kind == "div" or (kind == "mod" and not pa.types.is_integer(data_type)):
        data_type = pa.float64()
    left, right = _cast(left, data_type), _cast(right, data_type)
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](left, right)
    quotient = pc.divide_checked(left, right)
    if kind == "div":
        return quotient
    if data_type != pa.float64():
        return pc.subtract(left, pc.multiply(quotient, right))
    with np.errstate(invalid="ignore"):
        rest = np.fmod(
            *(
                np.array(one.as_py() if isinstance(one, pa.Scalar) else one, float)
                for one in (left, right)
            )
        )
    return pc.if_else(pc.is_valid(quotient), pa.array(rest) if rest.ndim else float(rest), None)
