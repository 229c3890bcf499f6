"""Stretches of shards as Arrow batches, partition columns included."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.decoder import Decoder
from sparktfrecord.schema.profile import Description
from sparktfrecord.storage.partitions import from_texts
from sparktfrecord.storage.record_reader import RUN_BYTES, read_runs
from sparktfrecord.storage.runs import Skipped, Stretch


def read_batches(
    description: Description,
    stretches: Iterable[Stretch],
    skipped: Skipped | None = None,
    run_bytes: int = RUN_BYTES,
) -> Iterator[pa.RecordBatch]:
    decoder = Decoder(description)
    for run in read_runs(stretches, skipped, run_bytes):
        with run.parsing(skipped) as unsound:
            batches = list(decoder.decode(run.records, unsound))
        if not description.layout.partition_by:
            yield from batches
            continue
        folders = FolderColumns(description, [start.stretch.partition for start in run.starts])
        pieces = np.delete(run.piece_numbers(), unsound or [])
        for batch in batches:
            yield folders.added_to(batch, pieces[: len(batch)])
            pieces = pieces[len(batch) :]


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
