"""Ruling out files and row groups that no row of a filter can lie in. Any doubt keeps them."""

import contextlib
import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.sources.conditions import names_in, parsed, spelled_among
from sparktfrecord.sources.expressions import FAULTS, Evaluator, Value, compared, widened

_MIRRORED = {"lt": "gt", "gt": "lt", "lte": "gte", "gte": "lte", "eq": "eq", "neq": "neq"}
_OPPOSITE = {"lt": "gte", "gt": "lte", "lte": "gt", "gte": "lt", "eq": "neq", "neq": "eq"}
_MAX_LISTED = 1000

# For each piece: whether a row there can make a condition true, and whether one can make it false.
Outcomes = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Bounds:
    """What is known of one column in each of several pieces. A null bound is an unknown one."""

    least: pa.Array
    greatest: pa.Array
    may_have_values: np.ndarray
    may_have_nulls: np.ndarray
    # Parquet leaves NaN out of its bounds.
    hides_nan: bool = False


def filter_columns(given: Any, names: list[str]) -> list[str]:
    """Return those of `names` that a filter may use."""
    if (tree := parsed("filter", given)) is None:
        return [name for name in names if name in str(given)]
    return list(dict.fromkeys(filter(None, (spelled_among(one, names) for one in names_in(tree)))))


def may_match(
    given: Any, count: int, constants: Mapping[str, pa.Array], bounds: Mapping[str, Bounds]
) -> np.ndarray:
    """Judge `count` pieces, by the columns that have one value in each and by others' bounds."""
    if (tree := parsed("filter", given)) is None:
        return _by_guarantees(given, count, constants, bounds)
    return _Judge(count, constants, bounds).outcomes(tree)[0]


class _Judge:
    def __init__(
        self, count: int, constants: Mapping[str, pa.Array], bounds: Mapping[str, Bounds]
    ) -> None:
        self._anything, self._bounds = (np.ones(count, bool),) * 2, bounds
        self._names = [*constants, *bounds]
        self._constants = dict(constants)
        batch = pa.record_batch(self._constants or {"": pa.nulls(count)})
        self._evaluator = Evaluator(batch, lambda name: str(self._spelled(name)))

    def outcomes(self, node: Any) -> Outcomes:
        with contextlib.suppress(*FAULTS):
            if self._is_constant(node):
                truths = self._evaluator.truths(node)
                return _mask(truths, False), _mask(pc.invert(truths), False)
            found = self._by_bounds(node)
            return found[::-1] if node.args.get("negate") else found
        return self._anything

    def _by_bounds(self, node: Any) -> Outcomes:
        kind = node.key
        if kind in ("paren", "not"):
            found = self.outcomes(node.this)
            return found if kind == "paren" else found[::-1]
        if kind in ("and", "or"):
            return _joined(kind, [self.outcomes(part) for part in node.flatten()])
        if kind == "column":
            return self._comparison("eq", node, pa.scalar(True))
        if kind == "between":
            low, high = (self._constant(node.args[name]) for name in ("low", "high"))
            ends = [
                self._comparison("gte", node.this, low),
                self._comparison("lte", node.this, high),
            ]
            return _joined("and", ends)
        if kind == "in" and 0 < len(node.expressions) <= _MAX_LISTED:
            items = map(self._constant, node.expressions)
            return _joined("or", [self._comparison("eq", node.this, item) for item in items])
        if kind == "is" and node.expression.key == "null":
            bounds = self._bounds_of(node.this)
            return bounds.may_have_nulls, bounds.may_have_values
        if kind in ("is", "nullsafeeq") and node.expression.sql() == "TRUE":
            return self.outcomes(node.this)[0], self._anything[1]
        if kind in _MIRRORED and self._is_constant(node.this):
            return self._comparison(_MIRRORED[kind], node.expression, self._constant(node.this))
        if kind in _MIRRORED:
            return self._comparison(kind, node.this, self._constant(node.expression))
        return self._anything

    def _comparison(self, kind: str, column: Any, other: Value) -> Outcomes:
        bounds = self._bounds_of(column)
        least, greatest = widened(bounds.least), widened(bounds.greatest)
        if least.type == pa.string() != other.type:
            raise TypeError("text that is read as numbers has another order")

        def can_be(own_kind: str) -> np.ndarray:
            def holds(relation: str, bound: Value) -> np.ndarray:
                return _mask(compared(relation, bound, other), True)

            if own_kind == "eq":
                found = holds("lte", least) & holds("gte", greatest)
            elif own_kind == "neq":
                found = holds("neq", least) | holds("neq", greatest)
            else:
                found = holds(own_kind, least if own_kind.startswith("lt") else greatest)
            if bounds.hides_nan:
                found |= holds(own_kind, pa.repeat(np.nan, len(least)))
            return found & bounds.may_have_values

        return can_be(kind), can_be(_OPPOSITE[kind])

    def _spelled(self, name: str) -> str | None:
        return spelled_among(name, self._names)

    def _is_constant(self, node: Any) -> bool:
        return all(self._spelled(name) in self._constants for name in names_in(node))

    def _constant(self, node: Any) -> Value:
        if not self._is_constant(node):
            raise TypeError("it varies")
        return self._evaluator.value(node)

    def _bounds_of(self, node: Any) -> Bounds:
        node = node.unnest()
        if node.key != "column" or len(node.parts) > 1:
            raise TypeError("it is not a column")
        return self._bounds[self._spelled(node.name) or ""]


def _joined(kind: str, parts: list[Outcomes]) -> Outcomes:
    true, false = (np.array(one) for one in zip(*parts, strict=True))
    return (true.all(0), false.any(0)) if kind == "and" else (true.any(0), false.all(0))


def _mask(truths: pa.Array, if_null: bool) -> np.ndarray:
    return np.array(truths.fill_null(if_null).to_numpy(zero_copy_only=False))


def _by_guarantees(
    given: pc.Expression,
    count: int,
    constants: Mapping[str, pa.Array],
    bounds: Mapping[str, Bounds],
) -> np.ndarray:
    """An expression does not show its parts, but a dataset can prune by it."""
    from pyarrow import dataset, fs

    def guarantee(piece: int) -> pc.Expression:
        facts = [
            pc.field(name) == value if value.is_valid else pc.field(name).is_null()
            for name, value in ((name, values[piece]) for name, values in constants.items())
        ]
        for name, own in bounds.items():
            least, greatest, field = own.least[piece], own.greatest[piece], pc.field(name)
            is_usable = not (own.hides_nan or own.may_have_nulls[piece])
            if is_usable and least.is_valid and greatest.is_valid:
                facts += [field >= least, field <= greatest]
        return functools.reduce(operator.and_, facts, pc.scalar(True))

    types = {name: one.type for name, one in constants.items()}
    schema = pa.schema(types | {name: one.least.type for name, one in bounds.items()})
    kept = np.zeros(count, bool)
    try:
        pieces = dataset.FileSystemDataset.from_paths(
            list(map(str, range(count))),
            schema,
            dataset.IpcFileFormat(),
            fs.LocalFileSystem(),
            list(map(guarantee, range(count))),
        )
        kept[[int(one.path.rpartition("/")[2]) for one in pieces.get_fragments(given)]] = True
    except pa.ArrowException:  # It uses a column whose type is not yet known.
        kept[:] = True
    return kept
