"""Opening files as the source that their bytes call for."""

from collections.abc import Sequence
from typing import Any

from sparktfrecord.errors import ArgumentError
from sparktfrecord.sources.parquet import is_parquet, open_parquet
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.tfrecord import open_shards
from sparktfrecord.tfrecord.listing import Shard


def open_files(
    shards: list[Shard],
    schema: Any,
    record_type: str | None,
    columns: Sequence[str] | None,
    on_error: str,
) -> Source:
    if not is_parquet(shards[0]):
        return open_shards(shards, schema, record_type, columns, on_error)
    if schema is not None or on_error != "stop":
        raise ArgumentError("`schema` and `on_error` apply only when reading TFRecord.")
    source = open_parquet(shards)
    return source.select(columns or source.schema.names)
