"""TFRecord, Parquet, CSV, JSON Lines and per-sample files to TFRecord or Parquet, streaming."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparktfrecord.arguments import quoted
from sparktfrecord.codec.batches import filled
from sparktfrecord.errors import ArgumentError, PathError, PathExistsError
from sparktfrecord.files.formats import TFRECORD
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import Resolver
from sparktfrecord.local.write import write_tfrecord
from sparktfrecord.schema.layout import Layout
from sparktfrecord.schema.tensors import checked_shape
from sparktfrecord.sources.opening import Reading
from sparktfrecord.sources.presentation import Presentation
from sparktfrecord.sources.sample_files import open_samples, refuse_sample_options
from sparktfrecord.tfrecord.transaction import Transaction
from sparktfrecord.tfrecord.write_options import ERROR, IGNORE, OVERWRITE, check_mode

_ROW_GROUP_BYTES = 64 << 20
_TFRECORD_NAME = re.compile(r".*\.tfrec(ords?)?(\.\w+)?")
_PARQUET_NAME = re.compile(r".*\.(parquet|parq|pq)")
_OTHER_NAME = re.compile(r".*\.(arrow|avro|csv|feather|jsonl?|ndjson|orc|tsv|txt|xlsx)(\.\w+)?")


def convert_files(
    sources: list[str],
    target: str,
    mode: str,
    reading: Reading,
    tensors: dict[str, Any],
    samples: dict[str, Any],
    writing: dict[str, Any],
) -> int:
    """Return the number of rows written. A target's name gives its format, or else it changes."""
    location = Resolver().one(target)
    name = location.name.lower()
    if _OTHER_NAME.fullmatch(name):
        raise ArgumentError(
            f'{target} names a format that cannot be written. End it in ".tfrecord", '
            '".tfrecord.gz" or ".parquet", or name a folder.'
        )
    if samples["file_column"] is None:
        refuse_sample_options(*samples.values())
        listing = reading.listing(sources, None)
        source, is_from_records = reading.source(listing), listing.file_format == TFRECORD
    else:
        source, is_from_records = open_samples(sources, reading, "exact", **samples), False
        shapes = {name: checked_shape(name, one) for name, one in (tensors["shapes"] or {}).items()}
        source = source.prepared(reading.chosen or source.schema.names, shapes)
    is_to_parquet = _PARQUET_NAME.fullmatch(name) or (
        is_from_records and not _TFRECORD_NAME.fullmatch(name)
    )
    if is_to_parquet and writing:
        option = min(writing).replace("_", "-")
        raise ArgumentError(f"--{option} applies only when writing TFRecord. Leave it out.")
    layout = source.description.layout
    writing = _as_stored(layout) | writing if is_from_records else writing
    # pyarrow cannot read back a null among the tensors that it has written to Parquet.
    shaped = (one.name for one in layout.stored_columns if one.shape)
    may_have_nulls = any(tensors.values()) or not all(map(source.description.is_complete, shaped))
    shown = Presentation(source, **tensors, as_lists=bool(is_to_parquet and may_have_nulls))
    rows = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        with source.naming_records():
            for batch in shown.of(source.completed_batches(source.stream())):
                rows += batch.num_rows
                yield batch

    if is_to_parquet:
        _write_parquet(shown.schema, counted(), location, mode)
    else:
        table = pa.RecordBatchReader.from_batches(shown.schema, counted())
        write_tfrecord(table, target, reading.record_type or layout.record_type, mode, **writing)
    return rows


def _as_stored(layout: Layout) -> dict[str, Any]:
    """Return the options that store columns as they were. Other doubles are rounded already."""
    return {
        "doubles": {
            column.name: "exact" if column.exact else "round" for column in layout.stored_columns
        },
        "vectors": "sparse" if any(column.sparse for column in layout.columns) else "dense",
        "unsigned": "bits" if any(column.as_bits for column in layout.columns) else "check",
    }


def _write_parquet(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], target: Location, mode: str
) -> None:
    mode = check_mode(mode, (ERROR, OVERWRITE, IGNORE))
    file = target if _PARQUET_NAME.fullmatch(target.name.lower()) else target / "part-00000.parquet"

    def is_wanted() -> bool:
        names = [entry.base_name for entry in target.entries()] if file != target else []
        others = [name for name in names if name != file.name and not name.startswith(".")]
        if not others and not file.exists():
            return True
        if mode == ERROR:
            raise PathExistsError(f"{target} already exists. Use --mode overwrite, or a new path.")
        if mode == OVERWRITE and others:
            raise PathError(
                f"Refusing to overwrite {target}, which holds {quoted(others)}. Move those "
                "away, or choose another path."
            )
        return mode == OVERWRITE

    if not is_wanted():
        return
    with Transaction(file, is_folder=False) as transaction:
        staged = transaction.staging / "rows"
        with (
            file.explained("write"),
            staged.create() as out,
            pq.ParquetWriter(out, schema, write_page_checksum=True) as writer,
        ):
            for group in map(pa.Table.from_batches, filled(batches, _ROW_GROUP_BYTES)):
                writer.write_table(group, row_group_size=group.num_rows)
        with transaction.turn() as names:
            if is_wanted():
                replaces = [file.name] if mode == OVERWRITE and file.name in names else []
                transaction.commit_in_place({file.name: staged.name}, replaces)
