"""Choosing how the batch job reads its input."""

from itertools import islice

import pyarrow as pa

from sparktfrecord.arguments import choice
from sparktfrecord.codec.surveyor import Surveyor
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.inputs import Reader
from sparktfrecord.predict.signature import Signature
from sparktfrecord.predict.table_input import ExampleReader, ParquetReader
from sparktfrecord.predict.text_input import TextReader
from sparktfrecord.schema.inference import infer
from sparktfrecord.schema.types import map_scalars
from sparktfrecord.storage.dataset import open_dataset, require_manifests
from sparktfrecord.storage.listing import Shard
from sparktfrecord.storage.parquet_files import ParquetFiles, is_parquet
from sparktfrecord.storage.record_reader import read_runs, starts_with_record
from sparktfrecord.storage.runs import Skipped
from sparktfrecord.storage.stretches import stretches_of
from sparktfrecord.storage.uris import Paths, Resolver

_FORMATS = ("json", "tfrecord", "tfrecord_gzip", "parquet")
_RECORDS_PEEKED = 100


def open_input(
    paths: Paths,
    shards: list[Shard],
    file_format: str | None,
    signature: Signature,
    inputs: Inputs,
    keys: tuple[str, ...],
    resolver: Resolver,
) -> Reader:
    first = next((shard for shard in shards if shard.size), shards[0])
    file_format = choice("input_file_format", file_format or _detected(first), _FORMATS)
    if file_format == "parquet":
        return ParquetReader(ParquetFiles(paths, resolver), keys)
    ports = signature.inputs
    takes_records = len(ports) == 1 and ports[0].type == pa.binary() and not inputs
    if file_format == "json" or (takes_records and not keys):
        return TextReader(shards, file_format != "json", signature, inputs, keys)
    schema = None
    if not all(shard.manifest for shard in shards) and not (schema := _peeked_schema(first, keys)):
        return TextReader(shards, True, signature, inputs, keys)
    require_manifests(shards, only_warns=False)
    dataset = open_dataset(paths, schema, on_error="skip", resolver=resolver)
    is_raw = takes_records and ports[0].name not in dataset.description.layout.schema.names
    return ExampleReader(dataset, keys, ports[0].name if is_raw else None)


def _detected(shard: Shard) -> str:
    if is_parquet(shard):
        return "parquet"
    return "tfrecord" if shard.manifest or starts_with_record(shard.location) else "json"


def _peeked_schema(shard: Shard, keys: tuple[str, ...]) -> dict[str, pa.DataType]:
    """Take types from the first records; none if those are not Examples but, say, JSON.

    A full scan would let one bad record fail the job. This way it fails by itself.
    """
    surveyor = Surveyor(read_feature_lists=True)
    for run in islice(read_runs(stretches_of(shard)[:1], Skipped()), 1):
        for index in range(min(_RECORDS_PEEKED, len(run.records))):
            surveyor.add(run.records.slice(index, index + 1), lambda _: str(shard.location), [])
    for sighting in surveyor.survey.sightings.values():
        sighting.kinds = dict(islice(sighting.kinds.items(), 1))
    schema = {}
    for column in infer(surveyor.survey).layout.columns:
        data_type = column.type
        if column.name not in keys:
            data_type = map_scalars(
                data_type, lambda one: pa.binary() if one == pa.string() else one
            )
            data_type = data_type if pa.types.is_list(data_type) else pa.list_(data_type)
        schema[column.name] = data_type
    return schema
