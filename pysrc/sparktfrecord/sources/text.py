"""Files with one JSON instance, or one raw string, in each line or record, as a source."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import LimitError, RecordError
from sparktfrecord.files.splits import Split
from sparktfrecord.files.versions import unchanged
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description
from sparktfrecord.sources.instances import instance_columns, parse_instance
from sparktfrecord.sources.source import BATCH_BYTES, Locate, Reject, Source, in_file, isolating
from sparktfrecord.sources.tfrecord import located_runs
from sparktfrecord.tfrecord.compression import GZIP
from sparktfrecord.tfrecord.listing import Shard, splits_of
from sparktfrecord.tfrecord.runs import Skipped

_LINES_AT_ONCE = 4096
_MAX_LINE = MAX_RECORD_BYTES // 4

Texts = tuple[list[bytes], Locate]


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSource(Source):
    # Whether the texts are the payloads of TFRecord files, and not lines.
    is_framed: bool
    # Whether the one column has each text as it is.
    is_raw: bool
    # For columns that hold a member as it is, and not as a flat array: that member's name.
    keys: Mapping[str, str]
    # The column of an instance that is not an object.
    bare_name: str | None

    def read(
        self,
        splits: Sequence[Split],
        batch_bytes: int = BATCH_BYTES,
        skipped: Skipped | None = None,
    ) -> Iterator[pa.RecordBatch]:
        def stop(file: str, position: int, reason: str) -> None:
            raise RecordError(f"Cannot read {file}, record {position}: {reason}")

        return (batch for batch, _ in self.read_located(splits, stop))

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        for texts, locate in _texts(splits, self.is_framed, reject):
            yield from isolating(partial(self._load, texts), len(texts), locate, reject)

    def _load(self, texts: list[bytes], first: int, last: int) -> pa.RecordBatch:
        if self.is_raw:
            return pa.record_batch([pa.array(texts[first:last], pa.binary())], schema=self.schema)
        return instance_columns(texts[first:last], self.schema, self.keys, self.bare_name)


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
        return chain.from_iterable(_lines(split) for split in splits if split.start == 0)
    runs = located_runs(splits, reject)
    return ((run.records.payloads().to_pylist(), locate) for run, locate in runs)


def _lines(split: Split) -> Iterator[Texts]:
    """Yield a file's lines that are not blank."""
    source = str(split.location)
    positions: list[int] = []
    texts: list[bytes] = []
    with (
        split.location.explained("read"),
        split.location.open() as file,
        unchanged(split.location, split.version) as check,
    ):
        compression = GZIP if file.size() > 2 and file.read_at(2, 0) == b"\x1f\x8b" else None
        file.seek(0)
        stream = io.BufferedReader(pa.input_stream(file, compression))
        # Bytes that are not UTF-8 pass through, to fail their own record and no other.
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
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
