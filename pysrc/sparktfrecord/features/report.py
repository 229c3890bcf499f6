"""A table of statistics as text for a console, and as HTML for a notebook."""

import contextlib
import datetime
import html
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sparktfrecord.formatting import aligned, clipped, percent

_BARS = " ▁▂▃▄▅▆▇█"
_MOST_FEATURES_SHOWN = 50
_VALUES_SHOWN, _VALUE_WIDTH = 3, 20
_EPOCH = datetime.datetime(1970, 1, 1)
_NOTE = "~ marks a figure that is approximate, because the feature has many distinct values."

Cells = dict[str, str]


def as_text(table: pa.Table, rows: int) -> str:
    lines = [_title(table, rows)]
    for name, cells in _sections(table[:_MOST_FEATURES_SHOWN]):
        lines += [
            "",
            f"── {name} ──",
            *aligned([list(cells[0]), *(list(one.values()) for one in cells)]),
        ]
    if hidden := max(0, len(table) - _MOST_FEATURES_SHOWN):
        lines += ["", f"... and {hidden:,} more features, in its table"]
    return "\n".join(lines + (["", _NOTE] if _has_estimates(table) else []))


def as_html(table: pa.Table, rows: int) -> str:
    def row(tag: str, texts: Any) -> str:
        style = "text-align: left; white-space: pre"
        return "".join(f'<{tag} style="{style}">{html.escape(text)}</{tag}>' for text in texts)

    parts = [f"<p>{_title(table, rows)}</p>"]
    for name, cells in _sections(table):
        body = "".join(f"<tr>{row('td', one.values())}</tr>" for one in cells)
        parts.append(
            f"<table><caption>{name}</caption><tr>{row('th', cells[0])}</tr>{body}</table>"
        )
    return "\n".join(parts + ([f"<p>{_NOTE}</p>"] if _has_estimates(table) else []))


def _title(table: pa.Table, rows: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}, {len(table):,} feature{'s' * (len(table) != 1)}"


def _has_estimates(table: pa.Table) -> bool:
    return not all(table["is_exact"].to_pylist())


def _sections(table: pa.Table) -> Iterator[tuple[str, list[Cells]]]:
    """Yield numbers and then the rest, each without the columns that it has nothing for."""
    features = table.to_pylist()
    for name, has_numbers in (("Numbers", True), ("Text and bytes", False)):
        cells = [_cells(one) for one in features if (one["mean"] is not None) == has_numbers]
        if cells:
            filled = [column for column in cells[0] if any(one[column] for one in cells)]
            yield name, [{column: one[column] for column in filled} for one in cells]


def _cells(figures: dict[str, Any]) -> Cells:
    about, data_type = "" if figures["is_exact"] else "~", figures["type"]
    lengths = dict.fromkeys(
        f"{figures[end]:,}" for end in ("min_length", "max_length") if figures[end] is not None
    )
    cells = {
        "feature": figures["feature"],
        "type": data_type,
        "missing": percent(figures["missing"]),
        "drift": "" if figures.get("drift") is None else f"{figures['drift']:.2f}",
        "NaN": f"{figures['nans']:,}" if figures["nans"] else "",
        "length": "..".join(lengths),
    }
    if figures["mean"] is None:
        shown = figures["commonest"][:_VALUES_SHOWN]
        common = (f"{_quoted(one['value'])} {about}{one['count']:,}" for one in shown)
        return cells | {
            "distinct": f"{about}{figures['distinct']:,}",
            "commonest": ", ".join(common),
        }
    tallest = max(figures["histogram"])
    return cells | {
        "mean": _value(figures["mean"], data_type),
        "sd": "" if figures["sd"] is None or "timestamp" in data_type else _number(figures["sd"]),
        "min": _value(figures["min"], data_type),
        "median": about + _value(figures["median"], data_type),
        "max": _value(figures["max"], data_type),
        "distinct": f"{about}{figures['distinct']:,}",
        # Rounded up, so that a bin with any value shows.
        "histogram": "".join(_BARS[-(-8 * count // tallest)] for count in figures["histogram"]),
    }


def _quoted(text: str) -> str:
    return json.dumps(clipped(text, _VALUE_WIDTH), ensure_ascii=False)


def _value(number: float, data_type: str) -> str:
    with contextlib.suppress(OverflowError):  # Python's calendar has only the years 1 to 9999.
        if "timestamp" in data_type:
            return f"{_EPOCH + datetime.timedelta(microseconds=number):%Y-%m-%d %H:%M}"
        if "date" in data_type:
            return f"{_EPOCH + datetime.timedelta(days=number):%Y-%m-%d}"
    return _number(number)


def _number(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e9 else f"{number:.3g}"
