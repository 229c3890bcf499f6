"""A condition on rows, as Spark SQL or a pyarrow expression."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import ArgumentError
from sparktfrecord.limits import MAX_CONDITION_CHARACTERS
from sparktfrecord.sources.expressions import FAULTS, Evaluator

_ROW = "sparktfrecord row"


class Condition:
    def __init__(self, argument: str, given: Any, schema: pa.Schema) -> None:
        self._argument, self._given, self._names = argument, given, schema.names
        if (tree := parsed(argument, given)) is None:
            named = [name for name in schema.names if name in str(given)]
        else:
            named = [self._column(name) for name in names_in(tree)]
        self.columns = tuple(dict.fromkeys(named or schema.names[:1]))
        # Try it on a row of nulls, so that a mistake shows before any file is read.
        fields = [schema.field(name) for name in self.columns]
        self.holds(pa.record_batch([pa.nulls(1, one.type) for one in fields], pa.schema(fields)))

    def holds(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return for each row whether the condition is true, and not false or null."""
        try:
            if (tree := parsed(self._argument, self._given)) is None:
                table = pa.table(batch.select(self.columns)).append_column(
                    _ROW, [np.arange(len(batch))]
                )
                found = np.zeros(len(batch), bool)
                found[table.filter(self._given)[_ROW].to_numpy()] = True
                return found
            truths = Evaluator(batch, self._column).truths(tree)
            return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))
        except FAULTS as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise ArgumentError(f"`{self._argument}` cannot be worked out: {reason}.") from None

    def _column(self, name: str) -> str:
        if (found := spelled_among(name, self._names)) is None:
            raise ArgumentError(
                f'`{self._argument}` names "{name}", which the data does not have. Its columns are '
                f"{quoted(self._names)}. Put text in single quotes, and odd names in backticks."
            )
        return found


def spelled_among(name: str, names: Iterable[str]) -> str | None:
    """Find a name among others. As in Spark, letter case counts only if several would match."""
    alike = [one for one in names if one.lower() == name.lower()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def names_in(tree: Any) -> list[str]:
    return [node.parts[0].name for node in tree.walk() if node.key == "column"]


def parsed(argument: str, given: Any) -> Any:
    """Return sqlglot's tree for SQL, and None for a pyarrow expression."""
    if isinstance(given, pc.Expression):
        return None
    if not isinstance(given, str):
        raise ArgumentError(
            f"`{argument}` must be SQL text or a pyarrow expression, not {type(given).__name__}."
        )
    return _parsed_sql(argument, given)


@lru_cache(8)
def _parsed_sql(argument: str, text: str) -> Any:
    import sqlglot

    try:
        if len(text) > MAX_CONDITION_CHARACTERS:
            raise RecursionError
        # What follows a semicolon would otherwise be dropped.
        (tree,) = sqlglot.Dialect.get_or_raise("spark").parse_into(sqlglot.exp.Condition, text)
        if tree is None:
            raise ValueError
        return tree
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError) as error:
        # Newer versions of sqlglot wrap a RecursionError.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if not isinstance(cause, RecursionError):
            raise ArgumentError(f"`{argument}` is not a SQL condition: {text[:200]!r}.") from None
        raise ArgumentError(f"`{argument}` is too long, or nests too deeply.") from None
