"""CSV files as a source. They are read once for their types, and again for their rows."""

import re
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparktfrecord.arguments import match_name
from sparktfrecord.errors import RecordError, SchemaError, TFRecordError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import FolderColumns
from sparktfrecord.files.splits import Split
from sparktfrecord.files.versions import unchanged
from sparktfrecord.formatting import clipped, counted
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import type_name
from sparktfrecord.sources.csv_layout import CsvLayout, check_quotes, csv_layout, not_utf8
from sparktfrecord.sources.csv_values import Evidence, Spelling, converted
from sparktfrecord.sources.parquet import with_folders
from sparktfrecord.sources.source import Locate, Reject, in_file, isolating
from sparktfrecord.sources.text import LineSource, unpacked
from sparktfrecord.tfrecord.listing import Listing
from sparktfrecord.tfrecord.shards import splits_of

_BLOCK_BYTES = 1 << 23
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True, eq=False)
class CsvSource(LineSource):
    layouts: Mapping[Location, CsvLayout]
    spellings: Mapping[str, Spelling | None]
    # Why a column cannot be read, which matters only if it is chosen.
    refusals: Mapping[str, TFRecordError]

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        for name in self.refusals.keys() & self.schema.names:
            raise self.refusals[name]
        for split in splits:
            folders = FolderColumns(self.description, [split.partition])
            for cells, numbers in _cells(split, self.layouts[split.location], reject):
                locate = in_file(str(split.location), numbers)
                for batch, own in isolating(
                    partial(self._typed, cells), len(cells), locate, reject
                ):
                    yield folders.added_to(batch), own

    def _typed(self, cells: pa.RecordBatch, first: int, last: int) -> pa.RecordBatch:
        cells, schema, arrays = cells[first:last], self.description.layout.stored_schema, []
        for field in schema:
            is_there = field.name in cells.schema.names
            own = cells[field.name] if is_there else pa.nulls(len(cells), pa.string())
            try:
                arrays.append(converted(own, self.spellings.get(field.name), field.type))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise RecordError(
                    f'Column "{field.name}" holds "{own[0].as_py()}", which is not of its type, '
                    f"{type_name(field.type)}. Mend that cell."
                ) from None
        return pa.record_batch(arrays, schema=schema) if arrays else cells.select([])


def open_csv(
    listing: Listing, given: Sequence[Column] | None = None, hints: Sequence[Column] = ()
) -> CsvSource:
    """`given` has all the columns to read.

    `hints` has types for some, whose names may be respelled.
    """
    shards = listing.shards + listing.other_subsets or listing.pruned[:1]
    layouts = {shard.location: csv_layout(shard.location) for shard in shards}
    names = list(dict.fromkeys(name for one in layouts.values() for name in one.names if name))
    types = {match_name(one.name, names): one.type for one in (*hints, *(given or ()))}
    for column in given or ():
        if (spelled := match_name(column.name, names)) not in (None, column.name):
            raise SchemaError(
                f'`schema` names "{column.name}", which the header spells "{spelled}". Spell it so.'
            )
    found = {name: Evidence(name, types.get(name)) for name in names}
    for split in splits_of(shards):
        _survey(split, layouts[split.location], found)
    marks = {one.decimal_mark for one in found.values()} - {None}
    mark, separators = (
        marks.pop() if len(marks) == 1 else None,
        {one.separator for one in layouts.values()},
    )
    columns, spellings, refusals = [], {}, {}
    for name, evidence in found.items():
        try:
            spellings[name], data_type = evidence.verdict(mark, separators, str(shards[0].location))
        except SchemaError as refusal:
            refusals[name], data_type = refusal, pa.string()
        columns.append(Column(name, data_type))
    return CsvSource(
        description=Description(with_folders(columns, listing, given), {}, 0),
        splits=splits_of(listing.shards),
        layouts=layouts,
        spellings=spellings,
        refusals=refusals,
    )


def _survey(split: Split, layout: CsvLayout, found: Mapping[str, Evidence]) -> None:
    has_line_ends, totals, last = False, 0, None
    for cells, _ in _cells(split, layout, lambda *_: None):
        for name, column in zip(cells.schema.names, cells.columns, strict=True):
            found[name].add(column)
            has_line_ends = has_line_ends or pc.any(pc.match_substring(column, "\n")).as_py()
        totals += pc.sum(pc.match_substring(cells[0], "total", ignore_case=True)).as_py()
        last = cells[0][-1].as_py()
    if has_line_ends:
        check_quotes(split.location, layout.separator)
    if totals == 1 and last and _TOTAL.fullmatch(last):
        raise RecordError(f'{split.location} ends with a row of totals, "{last}". Remove that row.')


def _cells(
    split: Split, layout: CsvLayout, reject: Reject
) -> Iterator[tuple[pa.RecordBatch, list[int]]]:
    """Yield rows as text, with their numbers. Empty rows and repeated headers are left out."""
    file, uneven, done = split.location, dict[int, pyarrow.csv.InvalidRow](), 0

    def reject_uneven(last: float) -> None:
        for number in sorted(one for one in uneven if one <= last):
            if (row := uneven.pop(number)).text.strip(f" \t\x1a{layout.separator}"):
                reason = (
                    f"It has {counted(row.actual_columns, 'cell')} where the header has "
                    f"{row.expected_columns}: {clipped(row.text, 80)!r}. Mend or remove that row."
                )
                reject(str(file), number, reason)

    with file.explained("read"), file.open() as stored, unchanged(file, split.version) as check:
        try:
            for batch in _parsed(unpacked(stored), layout, uneven):
                check()
                numbers = np.arange(done + 1, done + 1 + len(batch) + len(uneven))
                numbers = numbers[~np.isin(numbers, list(uneven))][: len(batch)]
                reject_uneven(done := int(numbers[-1]) if len(batch) else done)
                cells, is_row = _named(batch, layout, file)
                if is_row.any():
                    yield cells.filter(is_row), numbers[is_row].tolist()
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise not_utf8(file) from None
            # Arrow takes a header with no rows below it for a fault.
            if not re.search("Empty CSV|Could not skip", str(error)):
                raise RecordError(
                    f"Cannot read {file}: a quote is never closed, or a row is longer than "
                    f"{_BLOCK_BYTES:,} bytes. Mend that row."
                ) from error
        reject_uneven(np.inf)


def _parsed(
    stream: pa.NativeFile, layout: CsvLayout, uneven: dict[int, Any]
) -> Iterator[pa.RecordBatch]:
    """Rows with another number of cells go to `uneven`, by their numbers."""

    def note(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - layout.header_lines] = row
        return "skip"

    places, is_released = list(map(str, range(len(layout.names)))), threading.Event()
    weakref.finalize(note, is_released.set)
    try:
        yield from pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=layout.header_lines,
                column_names=places,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    finally:
        # A thread of Arrow's may hold it last, and would abort a Python that is ending.
        del note
        is_released.wait(1)


def _named(
    batch: pa.RecordBatch, layout: CsvLayout, file: Location
) -> tuple[pa.RecordBatch, np.ndarray]:
    """Return the named columns, and which of their rows hold data."""
    trimmed = list(map(pc.utf8_trim_whitespace, batch.columns))
    is_empty = [pc.equal(column, "") for column in trimmed]
    is_header = reduce(pc.and_, map(pc.equal, trimmed, layout.names)) if len(trimmed) > 1 else False
    columns = {}
    for at, name in enumerate(layout.names):
        if name:
            columns[name] = _unquoted(trimmed[at]) if layout.is_spaced else batch[at]
        elif not pc.all(is_empty[at], min_count=0).as_py():
            raise RecordError(f"Column {at + 1} of {file} holds values, but has no name. Name it.")
    is_row = pc.invert(pc.or_(reduce(pc.and_, is_empty), is_header))
    return pa.record_batch(columns), is_row.to_numpy(zero_copy_only=False)


def _unquoted(cells: pa.Array) -> pa.Array:
    """Arrow keeps the quotes of a cell that starts with a space."""
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, '^".*"$'), inner, cells)
