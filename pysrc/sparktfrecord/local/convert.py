"""Parquet to TFRecord and back, streaming."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparktfrecord.arguments import choice, quoted
from sparktfrecord.errors import ArgumentError, PathError, PathExistsError
from sparktfrecord.local.read import stream_batches
from sparktfrecord.local.write import write_tfrecord
from sparktfrecord.storage.batches import filled
from sparktfrecord.storage.control import STAGING, control_file, new_write_id
from sparktfrecord.storage.dataset import Dataset, open_dataset
from sparktfrecord.storage.listing import list_shards
from sparktfrecord.storage.locations import Location, Resolver
from sparktfrecord.storage.parquet_files import ParquetFiles, is_parquet
from sparktfrecord.storage.write_options import ERROR, IGNORE, OVERWRITE

_BATCH_BYTES = 8 << 20
_ROW_GROUP_BYTES = 64 << 20


def convert_files(
    sources: list[str],
    target: str,
    mode: str,
    columns: list[str] | None,
    record_type: str | None,
    schema: str | None,
    on_error: str,
    writing: dict[str, Any],
) -> int:
    """Return the number of rows written."""
    if not is_parquet(list_shards(Resolver().all(sources))[0].location):
        if writing:
            raise ArgumentError(f"{quoted(list(writing))} applies only when writing TFRecord.")
        dataset = open_dataset(sources, schema, record_type, columns, on_error)
        return _write_parquet(dataset, Resolver().one(target), mode)
    if schema is not None or target.lower().endswith(".parquet"):
        raise ArgumentError(
            "The sources are Parquet already. Name a TFRecord target, and no schema."
        )
    files = ParquetFiles(sources)
    layout, rows = files.layout(columns or files.schema.names), 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in files.batches(layout, files.groups, _BATCH_BYTES):
            rows += batch.num_rows
            yield batch

    table = pa.RecordBatchReader.from_batches(layout.schema, counted())
    write_tfrecord(table, target, record_type or "Example", mode, **writing)
    return rows


def _write_parquet(dataset: Dataset, target: Location, mode: str) -> int:
    mode = choice("mode", mode, (ERROR, OVERWRITE, IGNORE))
    is_folder = not target.name.lower().endswith(".parquet")
    file = target / "part-00000.parquet" if is_folder else target
    names = {entry.base_name for entry in target.entries()} if is_folder else set()
    others = {name for name in names - {file.name} if not name.startswith(".")}
    if file.exists() or others:
        if mode == IGNORE:
            return 0
        if mode == ERROR:
            raise PathExistsError(f"{target} already exists. Use --mode overwrite, or a new path.")
        if others:
            raise PathError(
                f"Refusing to overwrite {target}, which holds {quoted(sorted(others))}."
            )
    draft, rows = control_file(file.parent, new_write_id(file.name), STAGING), 0
    file.parent.make_folder()
    try:
        schema = dataset.description.layout.schema
        with (
            file.explained("write"),
            draft.create() as out,
            pq.ParquetWriter(out, schema) as writer,
        ):
            for group in map(
                pa.Table.from_batches, filled(stream_batches(dataset), _ROW_GROUP_BYTES)
            ):
                writer.write_table(group, row_group_size=group.num_rows)
                rows += group.num_rows
        draft.move_to(file)
    finally:
        draft.delete()
    return rows
