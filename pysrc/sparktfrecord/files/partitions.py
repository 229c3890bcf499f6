"""Partition columns as `name=value` folders, spelled as Hive and Spark spell them."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.flatten import dictionary_values, plain
from sparktfrecord.codec.from_wire import as_factor
from sparktfrecord.errors import DataLossError, LimitError, SchemaError
from sparktfrecord.files.locations import Location
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import type_name

_NULL = "__HIVE_DEFAULT_PARTITION__"
_UNSAFE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_MAX_NAME_BYTES = 255
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def is_partition_folder(name: str) -> bool:
    return name.find("=") > 0 and not name.startswith(".")


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and not is_partition_folder(name)


def partition_of(folder: Location, table: Location) -> dict[str, str | None]:
    """Return the values that the folders from `table` down to `folder` give."""
    path = folder.relative_to(table)
    return dict(map(parse_folder_name, path.split("/"))) if path else {}


def partition_key(folder: Location, table: Location) -> frozenset[tuple[str, str | None]]:
    """Return what is the same for two folders of one partition, in whatever order they nest."""
    return frozenset(partition_of(folder, table).items())


def folder_name(column: str, value: str | None) -> str:
    key = re.sub(r"^\.", "%2E", _escape(column))
    text = _NULL if value is None else f"%5F{_NULL[1:]}" if value == _NULL else _escape(value)
    if len(f"{key}={text}".encode()) > _MAX_NAME_BYTES:
        raise LimitError(
            f'Column "{column}" has a value too long to name a folder: "{text[:40]}...". '
            "Partition by a shorter column."
        )
    return f"{key}={text}"


def parse_folder_name(name: str) -> tuple[str, str | None]:
    key, _, text = name.partition("=")
    return unquote(key), None if text == _NULL else unquote(text)


def spelled(values: pa.Array, column: Column) -> pa.Array:
    """Spell partition values, with instants in UTC whatever the time zone."""
    values, data_type = plain(values), column.type
    if isinstance(values, pa.DictionaryArray):
        values = dictionary_values(values)
    if pa.types.is_timestamp(data_type) and data_type.tz:
        data_type = pa.timestamp("us", "UTC")
    try:
        if not pa.types.is_dictionary(data_type):
            values = values.cast(data_type)
        return values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataLossError(
            f'Column "{column.name}" cannot name a folder: {error}. Cast it to a string first.'
        ) from None


def from_texts(
    column: pa.Field,
    files: Sequence[Mapping[str, str | None]],
    levels: list[str],
    remedy: str = "In `schema`, make it a string.",
) -> pa.Array:
    """Return the value that each file's folders give a column."""
    texts, data_type = pa.array([one.get(column.name) for one in files], pa.string()), column.type
    if pa.types.is_dictionary(data_type):
        return as_factor(texts, pa.array(levels, pa.string()), data_type.ordered)
    try:
        return texts.cast(data_type)
    except pa.ArrowException:
        for one in files if len(files) > 1 else ():
            from_texts(column, [one], levels, remedy)
        raise SchemaError(
            f'The folder value "{texts[0]}" of column "{column.name}" is not of its type, '
            f"{type_name(data_type)}. {remedy}"
        ) from None


def infer_type(texts: Sequence[str | None]) -> pa.DataType:
    """Take values as numbers or dates only if they would be spelled back the same: not "007"."""
    values = [text for text in texts if text is not None]
    if values and all(map(_INTEGER.fullmatch, values)):
        return pa.int32() if all(abs(int(text)) < 2**31 for text in values) else pa.int64()
    if values and all(map(_DATE.fullmatch, values)):
        try:
            return pa.array(values).cast(pa.date32()).type
        except pa.ArrowInvalid:
            pass
    return pa.string()


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


class FolderColumns:
    """The values that the partition folders of some files give their rows."""

    def __init__(self, description: Description, files: Sequence[Mapping[str, str | None]]) -> None:
        layout = description.layout
        self._columns = [
            (position, field, from_texts(field, files, description.profile(field.name).levels))
            for position, field in enumerate(layout.schema if layout.partition_by else ())
            if field.name in layout.partition_by
        ]

    def added_to(self, batch: pa.RecordBatch, files: np.ndarray | None = None) -> pa.RecordBatch:
        """`files` has the number of each row's file. By default it is the first."""
        for position, field, values in self._columns:
            numbers = np.zeros(len(batch), np.int8) if files is None else files
            batch = batch.add_column(position, field, values.take(numbers))
        return batch
