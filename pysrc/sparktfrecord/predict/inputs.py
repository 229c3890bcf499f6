"""Choosing the source that the batch job reads, from its files and its model."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import choice, names, quoted, require_known
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.predict.binding import Inputs, bind, match_name
from sparktfrecord.predict.signature import Port, Signature
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.sources.parquet import is_parquet, open_parquet
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.text import first_objects, key_column, open_text
from sparktfrecord.sources.tfrecord import TFRecordSource, open_shards, require_manifests
from sparktfrecord.tfrecord.listing import Shard
from sparktfrecord.tfrecord.record_reader import starts_with_record
from sparktfrecord.tfrecord.scan import SAMPLE_RECORDS

_FORMATS = ("json", "tfrecord", "tfrecord_gzip", "parquet")


@dataclass(frozen=True)
class Input:
    source: Source
    # The columns that the model's inputs may be bound to.
    schema: pa.Schema
    # For each key, its column in the source.
    keys: dict[str, str]


def open_input(
    shards: list[Shard],
    file_format: str | None,
    signature: Signature,
    inputs: Inputs,
    keys: tuple[str, ...],
) -> Input:
    first = next((shard for shard in shards if shard.size), shards[0])
    file_format = choice("input_file_format", file_format or _detected(first), _FORMATS)
    if file_format == "parquet":
        return _table(open_parquet(shards), keys)
    if file_format == "json":
        return _text(shards, False, signature, inputs, keys)
    port = signature.inputs[0]
    takes_records = len(signature.inputs) == 1 and port.type == pa.binary() and not inputs
    if takes_records and port.record_type and not keys:
        return _text(shards, True, signature, inputs, keys)
    require_manifests(shards, only_warns=False)
    source = open_shards(shards, on_error="skip", inference="sample")
    if not source.description.layout.stored_columns:  # They are not Examples but, say, JSON.
        return _text(shards, True, signature, inputs, keys)
    if not all(shard.manifest for shard in shards):
        source = _widened(source, keys)
        if _may_lack_features(source, signature, inputs, keys):
            source = _widened(open_shards(shards, on_error="skip", inference="lenient"), keys)
    if not takes_records or match_name(port.name, source.schema.names):
        return _table(source, keys)
    if not keys:
        return _raw(shards, True, port)
    # A model that parses Examples itself gets the records as they are.
    raw = _table(replace(source, payload_column=port.name), keys)
    return replace(raw, schema=pa.schema({port.name: pa.binary()}))


def _may_lack_features(
    sampled: TFRecordSource, signature: Signature, inputs: Inputs, keys: tuple[str, ...]
) -> bool:
    """Whether records past the sample could hold a feature that the job would use."""
    if len(signature.inputs) == 1 and signature.inputs[0].record_type and not inputs:
        return not set(keys) <= set(sampled.schema.names)
    try:
        feeds = bind(signature, sampled.schema, inputs)
    except SchemaError:
        return True
    return any(feed.encodes for feed in feeds) or not set(keys) <= set(sampled.schema.names)


def _detected(shard: Shard) -> str:
    if is_parquet(shard):
        return "parquet"
    return "tfrecord" if shard.manifest or starts_with_record(shard.location) else "json"


def _table(source: Source, keys: tuple[str, ...]) -> Input:
    require_known("key_columns", keys, source.schema.names)
    return Input(source, source.schema, {key: key for key in keys})


def _widened(source: TFRecordSource, keys: tuple[str, ...]) -> TFRecordSource:
    """Records past the sample may hold several values, or bytes that are not text."""
    kept = {*keys, *source.description.layout.partition_by}

    def widened(column: Column) -> Column:
        data_type = map_scalars(column.type, lambda one: pa.binary() if one == pa.string() else one)
        is_inferred_scalar = data_type in (pa.binary(), pa.float32(), pa.int64(), pa.null())
        return replace(column, type=pa.list_(data_type) if is_inferred_scalar else data_type)

    return source.retyped(lambda column: column if column.name in kept else widened(column))


def _raw(shards: list[Shard], is_framed: bool, port: Port) -> Input:
    schema = pa.schema({port.name: pa.binary()})
    return Input(open_text(shards, is_framed, schema, is_raw=True), schema, {})


def _text(
    shards: list[Shard],
    is_framed: bool,
    signature: Signature,
    inputs: Inputs,
    keys: tuple[str, ...],
) -> Input:
    port, has_one_input = signature.inputs[0], len(signature.inputs) == 1
    takes_text = has_one_input and port.type == pa.binary() and not (keys or inputs)
    if takes_text and port.record_type and is_framed:
        return _raw(shards, is_framed, port)
    wants_features = has_one_input and port.features and not is_framed
    needs_sample = keys or wants_features or takes_text
    sample = first_objects(shards, is_framed, SAMPLE_RECORDS) if needs_sample else []
    has_member = any(port.name in instance for instance in sample)
    # As in Kubeflow. But a line of text is never a serialized Example.
    if takes_text and not port.record_type and not has_member:
        return _raw(shards, is_framed, port)
    if wants_features and sample and not has_member:
        schema, bare_name = (
            pa.schema({one.name: _array_of(one.type) for one in port.features}),
            None,
        )
    else:
        schema = _input_schema(signature, inputs)
        bare_name = port.name if has_one_input and not inputs else None
    key_types = {key: _key_type(key, sample) for key in keys}
    source = open_text(shards, is_framed, schema, key_types, bare_name)
    return Input(source, schema, {key: key_column(key) for key in keys})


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
