"""How a CSV column spells its numbers, dates and booleans. All its cells decide that together."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.buffers import nulled
from sparktfrecord.errors import SchemaError

# In a column of text only an empty cell is missing: "NA" is also Namibia.
MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "NaN", "nan", r"\N"]
)

_FIRST_CELLS = 64
_SIGN, _SPACE = "[-+\u2212]?", "[ \u00a0\u202f'\u2019]"
# A leading zero makes a code of a number, and a double cannot hold a long whole one.
_WHOLE, _POWER = r"(0|[1-9]\d*)", r"([eE][-+]?\d+)"
_DAY, _MONTH, _YEAR = "([12][0-9]|3[01]|0?[1-9])", "(1[0-2]|0?[1-9])", r"(\d{4})"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = f"((?i:{'|'.join(_MONTHS)}))[a-zA-Z]*"
_CLOCK = r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d{1,6})?)?"


@dataclass(frozen=True)
class Spelling:
    type: pa.DataType
    pattern: str
    # Respells cells as Arrow parses them.
    plain: Callable[[pa.Array], pa.Array]
    decimal_mark: str | None = None

    def fits(self, cells: pa.Array) -> pa.Array:
        return pc.match_substring_regex(cells, f"^(?:{self.pattern})$")


def _replaced(*pairs: tuple[str, str]) -> Callable[[pa.Array], pa.Array]:
    def replace(cells: pa.Array) -> pa.Array:
        for pattern, replacement in pairs:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        return cells

    return replace


def _numbers(mark: str, group: str) -> list[Spelling]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group}]|{_SPACE})\d{{3}})"
    fraction = rf"({_WHOLE}|{grouped}+)?[{mark}]\d+{_POWER}?|{_WHOLE}[{mark}]?{_POWER}"
    short = rf"0|[1-9]\d{{0,14}}[{mark}]?|{grouped}{{1,4}}"
    plain = _replaced((rf"[+{group}]|{_SPACE}", ""), ("\u2212", "-"), (",", "."))
    return [
        Spelling(pa.int64(), rf"{_SIGN}(0|[1-9]\d{{0,18}}|{grouped}{{1,5}})", plain, mark),
        Spelling(pa.float64(), rf"{_SIGN}({short}|{fraction}|(?i:inf|infinity))", plain, mark),
    ]


def _times(date: str, order: str) -> list[Spelling]:
    steps = [(f"^{date}", order)]
    if _MONTH_NAME in date:
        steps += [(f"(?i)-{name}-", f"-{number}-") for number, name in enumerate(_MONTHS, 1)]
    # Each number gets two digits. A match takes the mark after it, so it has to run twice.
    steps += [(r"([-T ])(\d)([-T :]|$)", r"\10\2\3")] * 2
    return [
        Spelling(pa.date32(), date, _replaced(*steps)),
        Spelling(pa.timestamp("us"), f"{date}({_CLOCK})?", _replaced(*steps)),
    ]


_PLAIN_WHOLE, _PLAIN_NUMBER, *_ = _NUMBERS = [*_numbers(".", ","), *_numbers(",", ".")]
_SPELLINGS = [
    *_NUMBERS,
    Spelling(pa.bool_(), "(?i:true|false)", pc.utf8_lower),
    Spelling(
        pa.timestamp("us", "UTC"),
        rf"\d{{4}}-\d\d-\d\d{_CLOCK} ?(Z|UTC|[-+]\d\d(:?\d\d)?)",
        _replaced((" ?UTC$", "Z"), (" ([-+Z])", r"\1")),
    ),
    *_times(rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}", r"\1-\2-\3"),
    *_times(rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}", r"\3-\2-\1"),
    *_times(rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}", r"\3-\1-\2"),
    *_times(rf"{_DAY}[- ]{_MONTH_NAME}[- ]{_YEAR}", r"\3-\2-\1"),
    *_times(rf"{_MONTH_NAME} {_DAY},? {_YEAR}", r"\3-\1-\2"),
]


def _values(cells: pa.Array) -> pa.Array:
    """Return cells with no space around them, and the missing ones as nulls."""
    cells = pc.utf8_trim_whitespace(cells)
    return nulled(cells, pc.is_in(cells, pa.array(MISSING, pa.string())))


def converted(cells: pa.Array, spelling: Spelling | None, data_type: pa.DataType) -> pa.Array:
    """Raise ArrowInvalid for a cell that is not of the type."""
    if data_type in (pa.string(), pa.binary()) or pa.types.is_dictionary(data_type):
        return nulled(cells, pc.equal(cells, "")).cast(data_type)
    values = _values(cells)
    if values.null_count == len(values):
        return pa.nulls(len(values), data_type)
    if spelling in (None, _PLAIN_WHOLE, _PLAIN_NUMBER):
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(data_type)
    if spelling is None:
        return values.cast(data_type)
    for misfit in values.filter(pc.invert(spelling.fits(values)))[:1]:
        raise pa.ArrowInvalid(f'it holds "{misfit}"')
    plain = spelling.plain(values)
    return (plain if pa.types.is_decimal(data_type) else plain.cast(spelling.type)).cast(data_type)


class Evidence:
    """What the cells of one column show."""

    def __init__(self, name: str, given: pa.DataType | None) -> None:
        self.name, self._given = name, given
        # For each spelling that is still possible, how many cells it does not fit.
        self._misfits = {one: 0 for one in _SPELLINGS if given is None or _suits(one.type, given)}
        self._has_values = False
        # For two spellings that both fit so far, a cell that they read differently.
        self._doubts: dict[tuple[Spelling, Spelling], str] = {}

    def add(self, cells: pa.Array) -> None:
        if not self._misfits or not len(values := _values(cells).drop_null()):
            return
        self._has_values = True
        if _are_plain_integers(values):
            is_long = pc.max(pc.binary_length(values)).as_py() > 15
            self._count(values[:1] if not is_long else values, len(values) if not is_long else 1)
            return
        # The first few cells rule out most spellings, at little cost.
        for part in (values[:_FIRST_CELLS], values[_FIRST_CELLS:]):
            self._count(part, 1)
            self._note_doubts(part)

    def _count(self, values: pa.Array, weight: int) -> None:
        for spelling in list(self._misfits) if len(values) else ():
            fitting = values.filter(spelling.fits(values))
            self._misfits[spelling] += weight * (len(values) - len(fitting))
            is_too_large = spelling.type == pa.int64() and not _fit_int64(fitting, spelling)
            if self._given is None and (self._misfits[spelling] or is_too_large):
                del self._misfits[spelling]

    def _note_doubts(self, values: pa.Array) -> None:
        for pair in combinations(self._best(), 2):
            if pair not in self._doubts and _are_rivals(*pair):
                both = values.filter(pc.and_(*(one.fits(values) for one in pair)))
                for cell in both.filter(pc.not_equal(*(one.plain(both) for one in pair)))[:1]:
                    self._doubts[pair] = cell.as_py()

    def _best(self) -> list[Spelling]:
        fewest = min(self._misfits.values(), default=0)
        return [spelling for spelling, count in self._misfits.items() if count == fewest]

    @property
    def decimal_mark(self) -> str | None:
        """Return the decimal mark, if this column shows it for certain."""
        marks = {one.decimal_mark for one in self._best()} if self._has_values else set()
        return marks.pop() if len(marks) == 1 else None

    def verdict(
        self, mark: str | None, separators: set[str], file: str
    ) -> tuple[Spelling | None, pa.DataType]:
        """`mark` is the decimal mark that other columns show."""
        best = self._best() if self._has_values else []
        doubt = next((cell for pair, cell in self._doubts.items() if set(pair) <= set(best)), None)
        # Only a spreadsheet that separates by semicolons groups digits by points.
        if doubt and not mark and "," not in doubt and ";" not in separators:
            mark = "."
        if doubt and best[0].decimal_mark and mark:
            best = [one for one in best if one.decimal_mark == mark]
        elif doubt:
            is_number = best[0].decimal_mark
            raise SchemaError(
                f'Column "{self.name}" of {file} holds "{doubt}", and nothing shows '
                + (
                    "whether that mark starts a fraction. Save numbers with no thousands marks"
                    if is_number
                    else "whether its day or its month comes first. Save dates as in 2024-01-31"
                )
                + ", make the column a string in `schema`, or leave it out."
            )
        return (best[0] if best else None), self._given or (best[0].type if best else pa.string())


def _suits(own: pa.DataType, given: pa.DataType) -> bool:
    if pa.types.is_temporal(given):
        return bool(pa.types.is_temporal(own) and (own == pa.date32() or given != pa.date32()))
    is_number = (
        pa.types.is_integer(given) or pa.types.is_floating(given) or pa.types.is_decimal(given)
    )
    return bool(own == pa.bool_() == given or (is_number and not pa.types.is_temporal(own)))


def _are_rivals(left: Spelling, right: Spelling) -> bool:
    if left.decimal_mark and right.decimal_mark:
        return left.decimal_mark != right.decimal_mark
    return bool(left.type == right.type)


def _are_plain_integers(values: pa.Array) -> bool:
    with contextlib.suppress(pa.ArrowInvalid):
        return all(
            one.cast(pa.int64()).cast(pa.string()).equals(one)
            for one in (values[:_FIRST_CELLS], values)
        )
    return False


def _fit_int64(values: pa.Array, spelling: Spelling) -> bool:
    with contextlib.suppress(pa.ArrowInvalid):
        spelling.plain(values.filter(pc.greater(pc.binary_length(values), 18))).cast(pa.int64())
        return True
    return False
