"""Input with one JSON instance, or one raw string, in each line or record."""

import contextlib
import io
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import names, quoted
from sparktfrecord.errors import ArgumentError, LimitError, RecordError
from sparktfrecord.limits import MAX_RECORD_BYTES
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.inputs import Chunk, Loaded, Locate, Reader, Reject, in_one_file
from sparktfrecord.predict.instances import instance_columns, parse_instance
from sparktfrecord.predict.signature import Signature
from sparktfrecord.predict.table_input import record_runs
from sparktfrecord.storage.compression import GZIP
from sparktfrecord.storage.listing import Shard
from sparktfrecord.storage.stretches import divide, divide_shards

_LINES_AT_ONCE = 4096
_LINE_BYTES_AT_ONCE = 4 << 20
_RECORDS_PEEKED = 100
_MAX_LINE = MAX_RECORD_BYTES // 4

Texts = tuple[Locate, list[bytes]]


class TextReader(Reader):
    def __init__(
        self,
        shards: list[Shard],
        is_framed: bool,
        signature: Signature,
        inputs: Inputs,
        keys: tuple[str, ...],
    ) -> None:
        """With `is_framed` the texts are TFRecord payloads, and otherwise lines."""
        self._shards, self._is_framed = shards, is_framed
        ports = signature.inputs
        only = ports[0] if len(ports) == 1 else None
        # As in Kubeflow. But a line of text is never a serialized Example, and has no keys.
        self._is_raw = bool(only and only.type == pa.binary() and not (keys or inputs)) and (
            is_framed or not ports[0].record_type
        )
        self._bare_name = only.name if only and not inputs else None
        wants_features = bool(only and only.features and not is_framed)
        peeked = self._first_objects() if keys or wants_features else []
        if self._is_raw:
            self.schema = pa.schema({ports[0].name: pa.binary()})
        elif wants_features and peeked and not any(ports[0].name in one for one in peeked):
            self.schema = pa.schema({one.name: _array_of(one.type) for one in ports[0].features})
            self._bare_name = None
        else:
            self.schema = _input_schema(signature, inputs)
        self.keys = pa.schema({key: _key_type(key, peeked) for key in keys})

    def tasks(self, workers: int, task_bytes: int) -> list[list[Any]]:
        if self._is_framed:
            return divide_shards(self._shards, workers, task_bytes)
        return divide(self._shards, lambda one: (one.location, one.size), workers, task_bytes)

    def chunks(self, task: list[Any], columns: list[str], reject: Reject) -> Iterator[Chunk]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        for locate, texts in self._texts(task, reject):
            yield Chunk(len(texts), locate, partial(self._load, texts, schema))

    def _load(self, texts: list[bytes], schema: pa.Schema, first: int, last: int) -> Loaded:
        if self._is_raw:
            batch = pa.record_batch([pa.array(texts[first:last], pa.binary())], schema=schema)
            return batch, batch.select([])
        return instance_columns(texts[first:last], schema, self.keys, self._bare_name)

    def _texts(self, task: list[Any], reject: Reject) -> Iterator[Texts]:
        if not self._is_framed:
            return chain.from_iterable(map(_lines, task))
        runs = record_runs(task, reject)
        return ((locate, run.records.payloads().to_pylist()) for locate, run in runs)

    def _first_objects(self) -> list[dict[str, Any]]:
        units = [unit for task in self.tasks(1, MAX_RECORD_BYTES) for unit in task]
        texts = (text for _, some in self._texts(units, lambda *_: None) for text in some)
        found = []
        for text in islice(texts, _RECORDS_PEEKED):
            with contextlib.suppress(RecordError):
                found.append(parse_instance(text))
        return [instance for instance in found if isinstance(instance, dict)]


def _array_of(data_type: pa.DataType) -> pa.DataType:
    if data_type == pa.binary():
        return pa.list_(data_type)
    return pa.list_(pa.float64() if pa.types.is_floating(data_type) else pa.int64())


def _input_schema(signature: Signature, inputs: Inputs) -> pa.Schema:
    fields = {}
    for port in signature.inputs:
        given = inputs.get(port.name) if isinstance(inputs, Mapping) else inputs
        for name in names("inputs", given) or (port.name,):
            fields[name] = _array_of(port.type)
    return pa.schema(fields)


def _key_type(key: str, instances: list[dict[str, Any]]) -> pa.DataType:
    for instance in instances:
        if instance.get(key) is not None:
            with contextlib.suppress(OverflowError, pa.ArrowException):
                return pa.array([instance[key]]).type
    if not instances:
        return pa.string()
    raise ArgumentError(
        f'`key_columns` names "{key}", which the first records lack. '
        f"They have {quoted(list(instances[0]))}."
    )


def _lines(shard: Shard) -> Iterator[Texts]:
    """Yield a file's lines that are not blank."""
    source = str(shard.location)
    positions: list[int] = []
    texts: list[bytes] = []
    with shard.location.explained("read"), shard.location.open() as file:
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
            if len(texts) == _LINES_AT_ONCE or size > _LINE_BYTES_AT_ONCE:
                yield in_one_file(source, positions), texts
                positions, texts, size = [], [], 0
    if texts:
        yield in_one_file(source, positions), texts
