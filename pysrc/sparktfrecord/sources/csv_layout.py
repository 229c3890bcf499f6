"""Finding a CSV file's separator and its header, below any title."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from sparktfrecord.errors import RecordError
from sparktfrecord.files.formats import CSV
from sparktfrecord.files.locations import Location
from sparktfrecord.sources.csv_values import MISSING
from sparktfrecord.sources.text import opened_text
from sparktfrecord.tfrecord.side_files import require_format

# Among equally good ones the first is taken, since a comma can also be a decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _ROWS_BELOW_HEADER = 200, 1 << 24, 5
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?")  # noqa: RUF001
# The name of a first column that has none, as where R or pandas has written its row names.
_ROW_NAMES = "_c0"

# The line that a row ends on, and its cells.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    # The number of lines down to the end of the header.
    header_lines: int
    # The name for each cell of a row. It is empty for a column that holds nothing.
    names: list[str]
    # Whether a space follows each separator.
    is_spaced: bool


def csv_layout(file: Location) -> CsvLayout:
    require_format(file, CSV)
    with opened_text(file) as text:
        lines = text.readlines(1 << 20) if len(first := text.readline(_SAMPLE_CHARACTERS)) else []
    lines = [first, *lines]
    if re.search("[\udc80-\udcff]", "".join(lines)) or "\0" in first:
        raise not_utf8(file)
    if declared := re.fullmatch(r'"?sep=(.)"?\W*', first, re.IGNORECASE):
        lines[0] = "\n"
    tables = {one: _rows(lines, one) for one in (declared[1] if declared else _SEPARATORS)}
    separator = max(
        tables, key=lambda one: (_evenness(tables[one]), one == "," and not _evenness(tables[one]))
    )
    if not (rows := tables[separator]):
        raise RecordError(f"{file} is empty, or has no header. Leave it out.")
    at = _header_position(rows)
    (line, header), body = rows[at], rows[at + 1 :]
    _check_header(file, rows[:at], rows[at], body)
    width = max(_usual_width(body or rows), max(_filled(header)) + 1)
    names = [*header, *[""] * width][:width]
    if not names[0] and any(cells[0] for _, cells in body):
        names[0] = _ROW_NAMES
    is_spaced = separator in lines[line - 1] and not re.search(
        rf"{re.escape(separator)}\S", lines[line - 1]
    )
    return CsvLayout(separator, line, names, is_spaced and f"{separator} " in lines[line - 1])


def not_utf8(file: Location) -> RecordError:
    return RecordError(
        f'{file} is not UTF-8 text. Save it as UTF-8, in a spreadsheet as "CSV UTF-8".'
    )


def check_quotes(file: Location, separator: str) -> None:
    """A quote that is never closed swallows the rows after it, and Arrow lets that pass."""
    with opened_text(file) as text, _long_cells():
        reader, line = csv.reader(text, delimiter=separator, strict=True, skipinitialspace=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            raise RecordError(
                f"Line {line + 1} of {file} opens a quote that does not close with its cell. Close "
                "it, and write any quote inside a cell twice."
            ) from None


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(_SAMPLE_CHARACTERS * 2)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _rows(lines: list[str], separator: str) -> list[Row]:
    with _long_cells():
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return list(islice((row for row in rows if any(row[1])), _SAMPLE_ROWS))


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _evenness(rows: list[Row]) -> float:
    """Return the share of rows that have the usual number of cells, if that is more than one."""
    width = _usual_width(rows)
    return sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0


def _filled(cells: list[str]) -> set[int]:
    return {at for at, cell in enumerate(cells) if cell}


def _header_position(rows: list[Row]) -> int:
    """Find the header, which is the first row to have a cell for each column that is in use."""
    width = _usual_width(rows)
    used = {at for _, cells in rows if len(cells) == width for at in _filled(cells)} - {0}
    is_comment = [cells[0].startswith("# ") and len(cells) != width for _, cells in rows]
    found = (
        at for at, (_, cells) in enumerate(rows) if used <= _filled(cells) and not is_comment[at]
    )
    return next(found, 0)


def _check_header(file: Location, titles: list[Row], header: Row, body: list[Row]) -> None:
    (line, names), numeric = header, _numeric_columns(body)
    # In a table of text alone, a row can only be told from a title by the empty line below that.
    is_set_apart = (
        not titles
        or bool(numeric)
        or titles[-1][0] + 1 < line
        or len(titles[-1][1]) == len(names) > 1 == len(_filled(titles[-1][1]))
    )
    for number, cells in titles:
        if not is_set_apart or len(_filled(cells)) > 2:
            raise RecordError(
                f"Line {number} of {file} is either a title or a header that lacks a column's "
                "name. Name every column, or remove that line."
            )
    heads = [names[at] for at in sorted(numeric) if at < len(names)]
    if heads and all(map(_NUMBER.fullmatch, heads)) and not _are_counted(heads):
        raise RecordError(
            f"Line {line} of {file} holds numbers where the header should be. Add a line with "
            "each column's name."
        )
    for at, (number, cells) in enumerate(body[:_ROWS_BELOW_HEADER]):
        below = _numeric_columns(body[at + 1 :]) if len(body) > at + 2 else set()
        own = [
            cells[column]
            for column in below
            if column < len(cells) and cells[column] not in MISSING
        ]
        is_names = (
            own
            and not any(re.search(r"^\W*\d", cell) for cell in own)
            and 2 * len(own) >= len(below)
        )
        if is_names and cells != names:
            raise RecordError(
                f'Line {number} of {file} has "{own[0]}" above a column of numbers, as a second '
                "header or a row of units would. Leave one header, with at most a title above it."
            )
    for name, count in Counter(filter(None, names)).most_common(1):
        if count > 1:
            raise RecordError(f'{file} has several columns named "{name}". Rename them.')


def _numeric_columns(rows: list[Row]) -> set[int]:
    width = _usual_width(rows)
    columns = zip(*(cells for _, cells in rows if len(cells) >= width), strict=False)
    values = ([cell for cell in column if cell not in MISSING] for column in columns)
    return {at for at, cells in enumerate(values) if cells and all(map(_NUMBER.fullmatch, cells))}


def _are_counted(heads: list[str]) -> bool:
    """Columns can be named by years, or by their positions."""
    numbers = [int(head) for head in heads if head.isdecimal()]
    are_years = all(1900 <= number <= 2100 for number in numbers)
    steps = {after - before for before, after in pairwise(numbers)}
    return len(numbers) == len(heads) and (are_years or steps == {1})
