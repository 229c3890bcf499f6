"""A condition on rows, as Spark SQL or a pyarrow expression. Nulls and types behave as in Spark."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.arguments import quoted
from sparktfrecord.codec.flatten import dictionary_values
from sparktfrecord.errors import ArgumentError
from sparktfrecord.limits import MAX_CONDITION_CHARACTERS
from sparktfrecord.sources.json_values import parsed_times

_ROW = "sparktfrecord row"
_ARITHMETIC = {"add": pc.add_checked, "sub": pc.subtract_checked, "mul": pc.multiply_checked}
_FUNCTIONS = {
    "neg": pc.negate_checked,
    "abs": pc.abs_checked,
    "not": pc.invert,
    "lower": pc.utf8_lower,
    "upper": pc.utf8_upper,
    "length": pc.utf8_length,
    "year": pc.year,
    "month": pc.month,
    "day": pc.day,
    "isnan": lambda values: pc.is_nan(values).fill_null(False),
    # These stand around an argument and change nothing here.
    "paren": lambda values: values,
    "tsordstodate": lambda values: values,
}


class Condition:
    def __init__(self, argument: str, given: Any, schema: pa.Schema) -> None:
        self._argument, self._given, self._names = argument, given, schema.names
        if isinstance(given, pc.Expression):
            self._tree, named = None, [name for name in schema.names if name in str(given)]
        elif isinstance(given, str):
            self._tree = self._parsed(given)
            nodes = (node for node in self._tree.walk() if node.key == "column")
            named = [self._column(node.parts[0].name) for node in nodes]
        else:
            raise ArgumentError(f"`{argument}` must be a condition, not {type(given).__name__}.")
        self.columns = tuple(dict.fromkeys(named or schema.names[:1]))
        # So that a mistake shows before any file is read.
        fields = [schema.field(name) for name in self.columns]
        self.holds(pa.record_batch([pa.nulls(1, one.type) for one in fields], pa.schema(fields)))

    def holds(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return for each row whether the condition is true, and not false or null."""
        try:
            if self._tree is None:
                table = pa.Table.from_batches([batch]).append_column(_ROW, [np.arange(len(batch))])
                return np.isin(np.arange(len(batch)), table.filter(self._given)[_ROW].to_numpy())
            found = self._value(self._tree, batch)
            if found.type not in (pa.bool_(), pa.null()):
                raise TypeError(f"it gives {found.type}, and not true or false")
            return np.asarray(
                found.cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
            )
        except (pa.ArrowException, TypeError, KeyError, RecursionError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise ArgumentError(f"`{self._argument}` cannot be worked out: {reason}.") from None

    def _parsed(self, text: str) -> Any:
        import sqlglot

        try:
            if len(text) > MAX_CONDITION_CHARACTERS:
                raise RecursionError
            return sqlglot.condition(text, dialect="spark")
        except sqlglot.errors.SqlglotError:
            raise ArgumentError(
                f"`{self._argument}` is not a SQL condition: {text[:200]!r}."
            ) from None
        except RecursionError:
            raise ArgumentError(f"`{self._argument}` is too long, or nests too deeply.") from None

    def _column(self, name: str) -> str:
        alike = [one for one in self._names if one.lower() == name.lower()]
        if name in alike or len(alike) == 1:
            return name if name in alike else alike[0]
        raise ArgumentError(
            f'`{self._argument}` names "{name}", which the data does not have. Its columns are '
            f"{quoted(self._names)}. Put text in single quotes, and odd names in backticks."
        )

    def _value(self, node: Any, batch: pa.RecordBatch) -> pa.Array:
        def value(part: Any) -> pa.Array:
            return self._value(part, batch)

        kind = node.key
        if kind == "column":
            name, *members = (part.name for part in node.parts)
            found = batch.column(self._column(name))
            return _widened(pc.struct_field(found, members) if members else found)
        if kind in ("literal", "boolean", "null"):
            constant = node.to_py()
            constant = constant if isinstance(constant, str | int | None) else float(constant)
            return pa.repeat(constant, len(batch))
        if kind in ("and", "or"):
            parts = (value(part).cast(pa.bool_()) for part in node.flatten())
            return functools.reduce(pc.and_kleene if kind == "and" else pc.or_kleene, parts)
        if kind in _FUNCTIONS:
            return _widened(_FUNCTIONS[kind](value(node.this)))
        if kind in ("cast", "trycast") and node.to.sql("spark") in ("DATE", "TIMESTAMP"):
            given, is_date = value(node.this), node.to.sql("spark") == "DATE"
            given = parsed_times(given) if given.type == pa.string() else given
            return given.cast(pa.date32() if is_date else pa.timestamp("us"), safe=False)
        if kind in ("is", "like", "in", "between") and not node.args.get("query"):
            found = _predicate(node, value(node.this), value)
            return pc.invert(found) if node.args.get("negate") else found
        if kind in _COMPARISONS or kind in (*_ARITHMETIC, "div", "mod"):
            left, right = _alike(value(node.this), value(node.expression))
            return (
                _COMPARISONS[kind](left, right)
                if kind in _COMPARISONS
                else _computed(kind, left, right)
            )
        raise TypeError(f"{node.sql('spark')} is not supported. Make it a column first")


def _predicate(node: Any, left: pa.Array, value: Callable[[Any], pa.Array]) -> pa.Array:
    if node.key == "between":
        low, high = (_alike(left, value(node.args[name])) for name in ("low", "high"))
        return pc.and_kleene(_COMPARISONS["gte"](*low), _COMPARISONS["lte"](*high))
    if node.key == "in":
        matches = (_equal(*_alike(left, value(item))) for item in node.expressions)
        return functools.reduce(pc.or_kleene, matches, pa.repeat(False, len(left)))
    if node.key == "like" and node.expression.key == "literal":
        return pc.match_like(left, node.expression.name)
    if node.key == "is":
        return _COMPARISONS["nullsafeeq"](*_alike(left, value(node.expression)))
    raise TypeError(f"the pattern in {node.sql('spark')} must be text")


def _widened(values: pa.Array) -> pa.Array:
    """Instants are taken in UTC."""
    if isinstance(values, pa.DictionaryArray):
        return dictionary_values(values).cast(pa.string())
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us"))
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(values.type):
        return values.cast(pa.float64())
    return values.cast(pa.int64()) if pa.types.is_integer(values.type) else values


def _alike(left: pa.Array, right: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Bring two sides to one type. Text is read as what it is compared with."""
    if pa.types.is_null(right.type) or (right.type == pa.string() and left.type != pa.null()):
        is_time = pa.types.is_temporal(left.type) and right.type == pa.string()
        right = _widened(parsed_times(right)) if is_time else right.cast(left.type)
    elif left.type in (pa.null(), pa.string()):
        return _alike(right, left)[::-1]
    for wide in (pa.float64(), pa.timestamp("us")):
        is_kin = pa.types.is_temporal(left.type) == pa.types.is_temporal(right.type)
        if wide in (left.type, right.type) and is_kin:
            return left.cast(wide, safe=False), right.cast(wide, safe=False)
    return left, right


def _compared(plain: Any, among_nans: Any, left: pa.Array, right: pa.Array) -> pa.Array:
    """To Spark, NaN is equal to itself and greater than any other number."""
    if left.type == pa.null():
        return pa.nulls(len(left), pa.bool_())
    if left.type != pa.float64():
        return plain(left, right)
    return pc.or_(plain(left, right), among_nans(pc.is_nan(right), pc.is_nan(left)))


_equal = functools.partial(_compared, pc.equal, pc.and_)
_less = functools.partial(_compared, pc.less, pc.and_not)
_COMPARISONS: dict[str, Callable[[pa.Array, pa.Array], pa.Array]] = {
    "eq": _equal,
    "neq": lambda left, right: pc.invert(_equal(left, right)),
    "lt": _less,
    "gt": lambda left, right: _less(right, left),
    "lte": lambda left, right: pc.invert(_less(right, left)),
    "gte": lambda left, right: pc.invert(_less(left, right)),
    "nullsafeeq": lambda left, right: pc.or_(
        pc.and_(left.is_null(), right.is_null()),
        pa.repeat(False, len(left))
        if right.null_count == len(right)
        else _equal(left, right).fill_null(False),
    ),
}


def _computed(kind: str, left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_temporal(left.type) or pa.types.is_temporal(right.type):
        raise TypeError("arithmetic on dates and times is not supported. Compare them directly")
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](left, right)
    if kind == "div":
        return pc.divide_checked(*(one.cast(pa.float64(), safe=False) for one in (left, right)))
    quotient = pc.divide_checked(left, right)
    return pc.subtract(
        left, pc.multiply(pc.trunc(quotient) if left.type == pa.float64() else quotient, right)
    )
