"""Stretches of shards as Arrow batches, partition columns included."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.schema.profile import Description
from sparktfrecord.storage.partitions import from_text
from sparktfrecord.storage.record_reader import RUN_BYTES, Skipped, Stretch, read_runs


def read_batches(
    description: Description,
    stretches: Iterable[Stretch],
    skipped: Skipped | None = None,
    run_bytes: int = RUN_BYTES,
) -> Iterator[pa.RecordBatch]:
    decoder = Decoder(description)
    for stretch in stretches:
        for run in read_runs(stretch, skipped, run_bytes):
            with run.parsing(skipped) as unsound:
                batches = list(decoder.decode(run.records, unsound))
            yield from with_partition_columns(batches, description, stretch.partition)


def with_partition_columns(
    batches: Iterable[pa.RecordBatch], description: Description, values: Mapping[str, str | None]
) -> Iterator[pa.RecordBatch]:
    layout, profile = description.layout, description.profile
    constants = [
        (
            position,
            one,
            from_text(one.name, values.get(one.name), one.type, profile(one.name).levels),
        )
        for position, one in enumerate(layout.schema if layout.partition_by else ())
        if one.name in layout.partition_by
    ]
    for batch in batches:
        for position, field, constant in constants:
            batch = batch.add_column(position, field, constant.take(np.zeros(len(batch), np.int8)))
        yield batch
