"""JSON Lines files as a table. They are read once for their types, and again for their rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.json

from sparktfrecord.errors import RecordError, SchemaError
from sparktfrecord.files.partitions import FolderColumns
from sparktfrecord.files.splits import Split
from sparktfrecord.limits import MAX_NESTING
from sparktfrecord.schema.layout import Column, column_for
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.sources.parquet import conformed, with_folders
from sparktfrecord.sources.source import Locate, Reject, isolating
from sparktfrecord.sources.text import TOO_DEEP, LineSource, lines_of, parse_instance, stop
from sparktfrecord.tfrecord.listing import Listing
from sparktfrecord.tfrecord.shards import splits_of

_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,}\]]")
_TEXT = re.compile(rb'"(?:[^"\\]|\\.)*"')
_ONE_EACH = "Put each row on a line of its own, as one JSON object."


@dataclass(frozen=True, kw_only=True, eq=False)
class JsonLinesSource(LineSource):
    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        for split in splits:
            folders = FolderColumns(self.description, [split.partition])
            for lines, locate in lines_of(split):
                for batch, own in isolating(partial(self._load, lines), len(lines), locate, reject):
                    yield folders.added_to(batch), own

    def _load(self, lines: list[bytes], first: int, last: int) -> pa.RecordBatch:
        schema, lines = self.description.layout.stored_schema, lines[first:last]
        as_read = pa.schema(one.with_type(map_scalars(one.type, _as_in_json)) for one in schema)
        batch = _parsed(lines, as_read)
        for line in filter(_LONG_INTEGER.search, lines) if "double" in str(schema) else ():
            _refuse_rounding(parse_instance(line), pa.struct(list(schema)), "")
        return conformed(batch, schema)


def open_json_lines(listing: Listing, given: Sequence[Column] | None) -> JsonLinesSource:
    """As in Spark, text that looks like a date stays text, unless `schema` says otherwise."""
    schema = pa.schema([])
    for split in (
        () if given else splits_of(listing.shards + listing.other_subsets or listing.pruned[:1])
    ):
        for lines, locate in lines_of(split):

            def widen(first: int, last: int, lines: list[bytes] = lines) -> None:
                nonlocal schema
                schema = _common(schema, _parsed(lines[first:last], None).schema)

            for _ in isolating(widen, len(lines), locate, stop):
                pass
    in_folders = {name for shard in listing.shards for name in shard.partition}
    columns = (
        [one for one in given if one.name not in in_folders] if given else map(column_for, schema)
    )
    layout = with_folders(columns, listing, given)
    return JsonLinesSource(description=Description(layout, {}, 0), splits=splits_of(listing.shards))


def _as_in_json(scalar: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_temporal(scalar) or pa.types.is_dictionary(scalar) else scalar


def _common(known: pa.Schema, found: pa.Schema) -> pa.Schema:
    found = pa.schema(one.with_type(map_scalars(one.type, _as_in_json)) for one in found)
    try:
        return pa.unify_schemas([known, found], promote_options="permissive")
    except pa.ArrowException as error:
        raise SchemaError(
            f"Its types differ from earlier lines' ({error}). Give each key one type."
        ) from None


def _parsed(lines: list[bytes], schema: pa.Schema | None) -> pa.RecordBatch:
    if any(map(_is_too_deep, lines)):
        raise RecordError(TOO_DEEP)
    content = b"\n".join(lines)
    try:
        content.decode()
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(
                schema, unexpected_field_behavior="infer" if schema is None else "ignore"
            ),
        )
    except UnicodeDecodeError:
        raise RecordError("It is not UTF-8 text. Save the file as UTF-8.") from None
    except pa.ArrowException as error:
        reason = re.sub(r"JSON parse error: |\.? in row \d+", "", str(error))
        remedy = (
            "Give each key one type."
            if re.search(r"Column\(/\S+\) changed|convert", reason) and "Column(/[])" not in reason
            else _ONE_EACH
        )
        raise RecordError(f"It cannot be read as a row ({reason}). {remedy}") from None
    if len(table) != len(lines) or not all(line.lstrip().startswith(b"{") for line in lines):
        raise RecordError(f"It is not one JSON object. {_ONE_EACH}")
    return pa.concat_batches(table.to_batches())


def _is_too_deep(line: bytes) -> bool:
    """Check the nesting first, since Arrow would follow it until its stack overflows."""
    if line.count(b"[") + line.count(b"{") <= MAX_NESTING:
        return False
    marks = np.frombuffer(_TEXT.sub(b"", line), np.uint8)
    steps: np.ndarray = np.isin(marks, list(b"[{")).astype(int) - np.isin(marks, list(b"]}"))
    return bool(np.cumsum(steps).max(initial=0) > MAX_NESTING)


def _refuse_rounding(value: object, data_type: pa.DataType, name: str) -> None:
    if isinstance(value, dict) and pa.types.is_struct(data_type):
        for field in data_type:
            _refuse_rounding(value.get(field.name), field.type, field.name)
    elif isinstance(value, list) and pa.types.is_list(data_type):
        for item in value:
            _refuse_rounding(item, data_type.value_type, name)
    elif type(value) is int and data_type == pa.float64() and abs(value) > 2**53:
        raise RecordError(
            f'"{name}" holds {value}, which a double would round. Put such numbers in quotes.'
        )
