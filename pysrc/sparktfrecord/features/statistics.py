"""What `tfrecord_stats()` returns: a table of figures, and how far they have drifted."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.features.report import as_html, as_text
from sparktfrecord.features.sketches import Numbers
from sparktfrecord.features.summaries import FeatureSummary, Summary
from sparktfrecord.schema.layout import Kind
from sparktfrecord.schema.types import type_name

_COMMONEST = 10
_BINS = 10
_QUANTILES = {"min": 0, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1}
_SCHEMA = pa.schema(
    {"feature": pa.string(), "type": pa.string()}
    | dict.fromkeys(["missing", "mean", "sd", *_QUANTILES], pa.float64())
    | dict.fromkeys(["distinct", "nans", "infinities", "min_length"], pa.int64())
    | {"mean_length": pa.float64(), "max_length": pa.int64()}
    | {"commonest": pa.list_(pa.struct({"value": pa.string(), "count": pa.int64()}))}
    | {"histogram": pa.list_(pa.int64()), "is_exact": pa.bool_()}
)
_DRIFT = [pa.field("drift", pa.float64()), pa.field("missing_change", pa.float64())]


class Stats:
    """`table` has a row for each feature. docs/statistics.md says what each column means."""

    def __init__(self, summary: Summary, baseline: Summary | None = None) -> None:
        self.summary, self._baseline = summary, baseline
        self.rows = summary.rows

    @cached_property
    def table(self) -> pa.Table:
        rows = {name: _figures(one, self.rows) for name, one in self.summary.features.items()}
        if (baseline := self._baseline) is None:
            return pa.Table.from_pylist(list(rows.values()), _SCHEMA)
        for name in self.summary.features | baseline.features:
            now, then = self.summary.features.get(name), baseline.features.get(name)
            if now is None and then is not None:
                rows[name] = _figures(FeatureSummary(then.feature), self.rows)
            change = _missing(now, self.rows) - _missing(then, baseline.rows)
            rows[name] |= {"drift": _drift(now, then), "missing_change": change}
        return pa.Table.from_pylist(list(rows.values()), pa.schema([*_SCHEMA, *_DRIFT]))

    def __repr__(self) -> str:
        return as_text(self.table, self.rows)

    def _repr_html_(self) -> str:
        return as_html(self.table, self.rows)


def commonest(summary: FeatureSummary, most: int) -> list[tuple[str, int]]:
    """Spell numbers as their type does: a date as a date, and a float with its own digits."""
    pairs, data_type = summary.counts.commonest()[:most], summary.feature.type
    if summary.numbers is None or not pairs:
        return pairs
    is_float = summary.feature.kind == Kind.FLOAT
    numbers = pa.array([(float if is_float else int)(value) for value, _ in pairs])
    if pa.types.is_date(data_type):
        numbers = numbers.cast(pa.int32())
    if not pa.types.is_decimal(data_type):
        numbers = numbers.cast(data_type)
    texts = numbers.cast(pa.string()).to_pylist()
    return [(text, count) for text, (_, count) in zip(texts, pairs, strict=True)]


def histogram(numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
    """Return counts in bins of one width from the least value to the greatest, and their edges."""
    values, weights = numbers.distribution()
    # Halved, since the whole range of two finite doubles may not be finite.
    half_range = numbers.greatest / 2 - numbers.least / 2
    shares = (values / 2 - numbers.least / 2) / (half_range or 1)
    bins = np.minimum((shares * _BINS).astype(int), _BINS - 1)
    steps = np.linspace(0, 1, _BINS + 1)
    edges = numbers.least * (1 - steps) + numbers.greatest * steps
    return np.bincount(bins, weights, _BINS).astype(np.int64), edges


def _figures(summary: FeatureSummary, rows: int) -> dict[str, Any]:
    feature, numbers, lengths = summary.feature, summary.numbers, summary.lengths
    figures = {
        "feature": feature.name,
        "type": "array<" * feature.depth + type_name(feature.type) + ">" * feature.depth,
        "missing": _missing(summary, rows),
        "distinct": summary.counts.distinct,
        "commonest": commonest(summary, _COMMONEST),
        "is_exact": summary.counts.is_exact,
    }
    if feature.kind == Kind.FLOAT:
        figures |= {"nans": summary.nans, "infinities": summary.infinities}
    if numbers is not None and numbers.count:
        quantiles = numbers.quantiles(np.array(list(_QUANTILES.values())))
        figures |= dict(zip(_QUANTILES, quantiles.tolist(), strict=True))
        figures |= {"mean": numbers.mean, "sd": numbers.deviation()}
        figures["histogram"] = histogram(numbers)[0]
    if lengths is not None and lengths.count:
        figures |= {"min_length": int(lengths.least), "max_length": int(lengths.greatest)}
        figures["mean_length"] = lengths.mean
    return figures


def _missing(summary: FeatureSummary | None, rows: int) -> float:
    if summary is None:
        return 1.0
    return 1 - summary.present / rows if rows else 0.0


def _drift(now: FeatureSummary | None, then: FeatureSummary | None) -> float | None:
    """Return the largest gap between two shares: of values up to a number, or equal to a text."""
    if now is None or then is None or not (now.values and then.values):
        return None if not (now and now.values) and not (then and then.values) else 1.0
    if (now.numbers is None) != (then.numbers is None):
        return 1.0
    if now.numbers is not None and then.numbers is not None:
        if not (now.numbers.count and then.numbers.count):
            return float(now.numbers.count != then.numbers.count)
        sides = [now.numbers.distribution(), then.numbers.distribution()]
        points = np.concatenate([values for values, _ in sides])
        ours, theirs = (
            np.append(0, np.cumsum(weights) / weights.sum())[values.searchsorted(points, "right")]
            for values, weights in sides
        )
        return float(np.abs(ours - theirs).max())
    if pa.binary() in (now.feature.type, then.feature.type):
        return None
    left, right = (
        {value: count / one.values for value, count in one.counts.commonest()}
        for one in (now, then)
    )
    return max((abs(left.get(value, 0) - right.get(value, 0)) for value in left | right), default=0)
