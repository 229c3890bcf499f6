"""Choosing the source that the batch job reads, from its files and its model."""

import contextlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import choice, match_name, names, quoted, require_known
from sparktfrecord.errors import ArgumentError, SchemaError, TFRecordWarning
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.tensors import Tensor
from sparktfrecord.features.values import is_text
from sparktfrecord.files.formats import CSV, JSON, PARQUET, TFRECORD, format_by_name
from sparktfrecord.files.uris import Paths
from sparktfrecord.predict.binding import Inputs, bind
from sparktfrecord.predict.matching import Matching
from sparktfrecord.predict.signature import Port, Signature
from sparktfrecord.schema.given import given_columns
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.csv_files import open_csv
from sparktfrecord.sources.filtered import FilteredSource
from sparktfrecord.sources.opening import Reading
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.text import first_objects, key_column, open_text
from sparktfrecord.sources.tfrecord import TFRecordSource, open_shards, require_manifests
from sparktfrecord.sources.tfrecord_types import Inference
from sparktfrecord.tfrecord.listing import Listing
from sparktfrecord.tfrecord.scan import SAMPLE_RECORDS
from sparktfrecord.tfrecord.shards import Shard

_FORMATS = {
    "json": JSON,
    "csv": CSV,
    "tfrecord": TFRECORD,
    "tfrecord_gzip": TFRECORD,
    "parquet": PARQUET,
}


@dataclass(frozen=True)
class Input:
    source: Source
    # The columns that the model's inputs may be bound to.
    schema: pa.Schema
    # For each key, its column in the source.
    keys: dict[str, str]


def input_listing(paths: Paths, file_format: str | None, reading: Reading) -> Listing:
    if file_format is not None:
        return reading.listing(
            paths, _FORMATS[choice("input_file_format", file_format, list(_FORMATS))]
        )
    listing = reading.listing(paths, None)
    first = (listing.shards + listing.pruned)[0].location
    # Other text is lines of JSON, or for a model that takes strings any lines.
    if listing.file_format == CSV and format_by_name(first.name) != CSV:
        return reading.listing(paths, JSON)
    return listing


def open_input(
    listing: Listing, reading: Reading, matching: Matching, keys: tuple[str, ...]
) -> Input:
    """The filter's columns are read as keys are, but do not reach the results."""
    if reading.filter is None:
        return _unfiltered(listing, reading, matching, keys)
    tested = Condition("filter", reading.filter, input_schema(listing, reading)).columns
    given = _unfiltered(listing, reading, matching, tuple(dict.fromkeys(keys + tested)))
    types = pa.schema({name: given.source.schema.field(given.keys[name]).type for name in tested})
    source = FilteredSource(
        description=given.source.description,
        splits=given.source.splits,
        inner=given.source,
        condition=Condition("filter", reading.filter, types),
        stored_as=given.keys,
    )
    return Input(source, given.schema, {key: given.keys[key] for key in keys})


def _unfiltered(
    listing: Listing, reading: Reading, matching: Matching, keys: tuple[str, ...]
) -> Input:
    signature, inputs, shards = matching.signature, matching.inputs, listing.shards
    if listing.file_format == CSV:
        return _table(open_csv(listing, reading.given, _csv_types(matching)), keys)
    if listing.file_format == TFRECORD and reading.given:
        return _table(_records(listing, reading.given), keys)
    if listing.file_format == PARQUET or reading.given:
        return _table(reading.unfiltered(listing), keys)
    file_format = listing.file_format
    if matching.features is not None:
        return _planned(listing, file_format != JSON, matching.features, keys)
    if file_format == JSON:
        return _text(shards, False, signature, inputs, keys)
    port = signature.inputs[0]
    takes_records = len(signature.inputs) == 1 and port.type == pa.binary() and not inputs
    if takes_records and port.record_type and not keys:
        return _text(shards, True, signature, inputs, keys)
    require_manifests(shards, only_warns=False)
    source = _records(listing)
    if not source.description.layout.stored_columns:  # They are not Examples but, say, JSON.
        return _text(shards, True, signature, inputs, keys)
    if not all(shard.manifest for shard in shards):
        source = _widened(source, keys)
        if _may_lack_features(source, signature, inputs, keys):
            source = _widened(_records(listing, inference="lenient"), keys)
    if not takes_records or match_name(port.name, source.schema.names):
        return _table(source, keys)
    if not keys:
        return _raw(shards, True, port)
    # A model that parses Examples itself gets the records as they are.
    raw = _table(replace(source, payload_column=port.name), keys)
    return replace(raw, schema=pa.schema({port.name: pa.binary()}))


def _records(
    listing: Listing, given: tuple[Column, ...] | None = None, inference: Inference = "sample"
) -> TFRecordSource:
    return open_shards(listing, given, skips_damage=True, inference=inference)


def _csv_types(matching: Matching) -> list[Column]:
    """Return the types that the model needs, so that a cell of another type fails only its row."""
    if matching.features is not None:
        return [
            one
            for one in matching.features.changed(_as_in_json).columns
            if not pa.types.is_nested(one.type)
        ]
    schema = _input_schema(matching.signature, matching.inputs)
    ports = (one for one in schema if not matching.signature.inputs[0].record_type)
    return [Column(one.name, one.type.value_type) for one in ports]


def input_schema(listing: Listing, reading: Reading) -> pa.Schema:
    """Return the columns that the files show, for a filter or for R to choose among."""
    if listing.file_format in (PARQUET, CSV) or reading.given:
        return reading.unfiltered(listing).schema
    if listing.file_format == TFRECORD and (source := _records(listing)).schema:
        return source.schema
    sample = first_objects(
        listing.shards + listing.pruned[:1], listing.file_format != JSON, SAMPLE_RECORDS
    )
    return pa.schema(
        {name: _first_type(name, sample) or pa.null() for one in sample for name in one}
    )


def _planned(listing: Listing, is_framed: bool, plan: Plan, keys: tuple[str, ...]) -> Input:
    """Open the input of a plan.

    Where files do not state their types, those of training are used.
    """
    shards = listing.shards
    if is_framed:
        require_manifests(shards, only_warns=False)
        source = _records(listing)
        if all(shard.manifest or shard.is_tfds for shard in shards):
            return _table(source, keys)
        if source.description.layout.stored_columns:
            found = source.schema
            require_known("key_columns", keys, found.names)
            fields = _as_spelled(plan, found.names, shards)
            fields |= {key: found.field(key).type for key in keys if key not in fields}
            return _table(_records(listing, given_columns(pa.schema(fields))), keys)
    sample = first_objects(shards, is_framed, SAMPLE_RECORDS)
    members = list(dict.fromkeys(name for instance in sample for name in instance))
    fields = _as_spelled(plan.changed(_as_in_json), members, shards)
    bare_name = next(iter(fields)) if len(fields) == 1 else None
    key_types = {key: _key_type(key, sample) for key in keys}
    text = open_text(shards, is_framed, schema := pa.schema(fields), key_types, bare_name)
    return Input(replace(text, is_typed=True), schema, {key: key_column(key) for key in keys})


def _as_spelled(plan: Plan, found: list[str], shards: list[Shard]) -> dict[str, pa.DataType]:
    """Return the plan's columns under the names that the first records have for them."""
    owners = list(dict.fromkeys([*found, *(name.partition("/")[0] for name in found)]))
    spellings = {column.name: match_name(column.name, owners) for column in plan.columns}
    if found and (absent := [name for name, spelled in spellings.items() if spelled is None]):
        problem = (
            f"The first records of {shards[0].location} have {quoted(found)}, but not "
            f"{quoted(absent)}."
        )
        if len(absent) == len(spellings):
            raise SchemaError(f"{problem} The plan needs those. Check the files, and the names.")
        warnings.warn(f"{problem} There they count as missing.", TFRecordWarning, stacklevel=5)
    return {spellings[column.name] or column.name: column.type for column in plan.columns}


def _as_in_json(tensor: Tensor) -> Tensor:
    def widest(scalar: pa.DataType) -> pa.DataType:
        if is_text(scalar) or pa.types.is_temporal(scalar):
            return pa.binary() if is_text(scalar) else scalar
        is_whole = pa.types.is_integer(scalar) or scalar == pa.bool_()
        takes_fractions = tensor.scaling and tensor.name == tensor.column.name
        return pa.int64() if is_whole and not takes_fractions else pa.float64()

    return replace(
        tensor, column=replace(tensor.column, type=map_scalars(tensor.column.type, widest))
    )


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
    # Kubeflow passes raw text too. But a line of text is never a serialized Example.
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


def _first_type(name: str, instances: list[dict[str, Any]]) -> pa.DataType | None:
    for instance in instances:
        if instance.get(name) is not None:
            with contextlib.suppress(OverflowError, pa.ArrowException):
                return pa.array([instance[name]]).type
    return None


def _key_type(key: str, instances: list[dict[str, Any]]) -> pa.DataType:
    if (found := _first_type(key, instances)) is not None:
        return found
    if not instances:
        return pa.string()
    raise ArgumentError(
        f'`key_columns` names "{key}", which the first records lack. '
        f"They have {quoted(list(instances[0]))}."
    )
