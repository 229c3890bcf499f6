"""Files with one JSON instance, or one raw string, in each line or record, as a source."""

import base64
import binascii
import contextlib
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import LimitError, RecordError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split
from sparktfrecord.files.versions import unchanged
from sparktfrecord.limits import MAX_NESTING, MAX_RECORD_BYTES
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description
from sparktfrecord.sources.json_values import flat_arrays, key_values, typed_column
from sparktfrecord.sources.source import (
    BATCH_BYTES,
    Batches,
    Locate,
    Reject,
    Source,
    in_file,
    isolating,
)
from sparktfrecord.sources.tfrecord import located_runs
from sparktfrecord.tfrecord.compression import GZIP
from sparktfrecord.tfrecord.shards import Shard, splits_of

_LINES_AT_ONCE = 4096
_MAX_LINE = MAX_RECORD_BYTES // 4

Texts = tuple[list[bytes], Locate]
TOO_DEEP = f"The JSON nests deeper than {MAX_NESTING} levels."


@dataclass(frozen=True, kw_only=True, eq=False)
class LineSource(Source):
    """Text, whose rows can each fail by themselves."""

    def read(self, splits: Sequence[Split], batch_bytes: int | None = None) -> Batches:
        return (batch for batch, _ in self.read_located(splits, stop))


def stop(file: str, position: int, reason: str) -> None:
    raise RecordError(f"Cannot read {file}, record {position}: {reason}")


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSource(LineSource):
    # Whether the texts are the payloads of TFRecord files, and not lines.
    is_framed: bool
    # Whether the one column has each text as it is.
    is_raw: bool
    # For columns that hold a member as it is: that member's name.
    keys: Mapping[str, str]
    # The column of an instance that is not an object.
    bare_name: str | None
    # Whether members must have their columns' types. If not, each column is a flat array.
    is_typed: bool = False

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        for texts, locate in _texts(splits, self.is_framed, reject):
            yield from isolating(partial(self._load, texts), len(texts), locate, reject)

    def _load(self, texts: list[bytes], first: int, last: int) -> pa.RecordBatch:
        if self.is_raw:
            return pa.record_batch([pa.array(texts[first:last], pa.binary())], schema=self.schema)
        instances = [self._as_object(parse_instance(text)) for text in texts[first:last]]
        columns = []
        for field in self.schema:
            convert = typed_column if self.is_typed else flat_arrays
            if field.name in self.keys:
                field, convert = field.with_name(self.keys[field.name]), key_values
            columns.append(convert([one.get(field.name) for one in instances], field))
        return pa.record_batch(columns, schema=self.schema)

    def _as_object(self, instance: Any) -> dict[str, Any]:
        if isinstance(instance, dict):
            return instance
        if self.bare_name is None:
            wanted = [name for name in self.schema.names if name not in self.keys]
            raise RecordError(f"It must be an object with the keys {quoted(wanted)}.")
        return {self.bare_name: instance}


def key_column(key: str) -> str:
    """A member may be both a key and an input, with a type for each."""
    return f"{key} (key)"


def open_text(
    shards: list[Shard],
    is_framed: bool,
    schema: pa.Schema,
    key_types: Mapping[str, pa.DataType] | None = None,
    bare_name: str | None = None,
    is_raw: bool = False,
) -> TextSource:
    columns = [Column(field.name, field.type) for field in schema]
    columns += [Column(key_column(key), data_type) for key, data_type in (key_types or {}).items()]
    return TextSource(
        description=Description(Layout(tuple(columns)), {}, 0),
        splits=splits_of(shards),
        is_framed=is_framed,
        is_raw=is_raw,
        keys={key_column(key): key for key in key_types or ()},
        bare_name=bare_name,
    )


def first_objects(shards: list[Shard], is_framed: bool, records: int) -> list[dict[str, Any]]:
    groups = _texts(splits_of(shards), is_framed, lambda *_: None)
    found = []
    for text in islice((text for texts, _ in groups for text in texts), records):
        with contextlib.suppress(RecordError):
            found.append(parse_instance(text))
    return [instance for instance in found if isinstance(instance, dict)]


def _texts(splits: Sequence[Split], is_framed: bool, reject: Reject) -> Iterator[Texts]:
    if not is_framed:
        return chain.from_iterable(lines_of(split) for split in splits if split.start == 0)
    runs = located_runs(splits, reject)
    return ((run.records.payloads().to_pylist(), locate) for run, locate in runs)


def unpacked(file: pa.NativeFile) -> pa.NativeFile:
    compression = GZIP if file.size() > 2 and file.read_at(2, 0) == b"\x1f\x8b" else None
    file.seek(0)
    return pa.input_stream(file, compression)


@contextlib.contextmanager
def opened_text(location: Location) -> Iterator[io.TextIOWrapper]:
    """Bytes that are not UTF-8 pass through, to fail their own record and no other."""
    with location.explained("read"), location.open() as file:
        yield io.TextIOWrapper(io.BufferedReader(unpacked(file)), "utf-8-sig", "surrogateescape")


def lines_of(split: Split) -> Iterator[Texts]:
    """Yield a file's lines that are not blank."""
    source = str(split.location)
    positions: list[int] = []
    texts: list[bytes] = []
    with opened_text(split.location) as text, unchanged(split.location, split.version) as check:
        size = 0
        for number, line in enumerate(iter(partial(text.readline, _MAX_LINE), ""), 1):
            if len(line) == _MAX_LINE:
                raise LimitError(
                    f"Line {number} of {source} is longer than {_MAX_LINE:,} characters. "
                    "Put each instance on a line of its own."
                )
            if line.strip():
                positions.append(number)
                texts.append(line.removesuffix("\n").encode(errors="surrogateescape"))
                size += len(line)
            if len(texts) == _LINES_AT_ONCE or size > BATCH_BYTES:
                check()
                yield texts, in_file(source, positions)
                positions, texts, size = [], [], 0
        check()
    if texts:
        yield texts, in_file(source, positions)


def parse_instance(text: bytes) -> Any:
    try:
        return json.loads(text.decode(), object_hook=_decode_b64)
    except (ValueError, binascii.Error, TypeError) as error:
        raise RecordError(f"It is not valid UTF-8 JSON: {error}.") from None
    except RecursionError:
        raise RecordError(TOO_DEEP) from None


def _decode_b64(members: dict[str, Any]) -> Any:
    is_encoded = len(members) == 1 and "b64" in members
    return (
        base64.b64decode("".join(members["b64"].split()), validate=True) if is_encoded else members
    )
