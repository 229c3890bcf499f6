"""Stretches of shards as Arrow batches, partition columns included."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.schema.profile import Description
from sparktfrecord.storage.partitions import from_text
from sparktfrecord.storage.record_reader import Skipped, Stretch, read_runs


def read_batches(
    description: Description, stretches: Iterable[Stretch], skipped: Skipped | None = None
) -> Iterator[pa.RecordBatch]:
    layout = description.layout
    decoder = Decoder(description)
    in_folders = [
        (position, field)
        for position, field in enumerate(layout.schema)
        if field.name in layout.partition_by
    ]
    for stretch in stretches:
        constants = [
            from_text(
                field.name,
                stretch.partition.get(field.name),
                field.type,
                description.profile(field.name).levels,
            )
            for _, field in in_folders
        ]
        for run in read_runs(stretch, skipped):
            with run.parsing(skipped) as unsound:
                batches = list(decoder.decode(run.records, unsound))
            for batch in batches:
                for (position, field), constant in zip(in_folders, constants, strict=True):
                    repeated = constant.take(np.zeros(batch.num_rows, np.int8))
                    batch = batch.add_column(position, field, repeated)
                yield batch
