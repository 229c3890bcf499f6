"""The options of a write, checked once for every interface."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from sparktfrecord.arguments import choice, count, names
from sparktfrecord.schema.layout import Layout, check_record_type, layout_for
from sparktfrecord.storage.compression import check_compression

ERROR, APPEND, OVERWRITE, IGNORE = MODES = ("error", "append", "overwrite", "ignore")


@dataclass(frozen=True)
class WriteOptions:
    layout: Layout
    mode: str
    compression: str
    max_records_per_file: int | None
    check_rounding: bool


def write_options(
    schema: pa.Schema,
    *,
    record_type: str,
    mode: str | None,
    compression: str | None,
    partition_by: str | Iterable[str] | None,
    max_records_per_file: int | None,
    doubles: str,
    vectors: str,
) -> WriteOptions:
    doubles = choice("doubles", doubles, ("check", "round", "exact"))
    layout = layout_for(
        schema,
        check_record_type(record_type),
        names("partition_by", partition_by),
        exact=doubles == "exact",
        sparse=choice("vectors", vectors, ("dense", "sparse")) == "sparse",
    )
    if max_records_per_file is not None:
        max_records_per_file = count("max_records_per_file", max_records_per_file)
    return WriteOptions(
        layout,
        choice("mode", mode or ERROR, MODES, {"errorifexists": ERROR, "default": ERROR}),
        check_compression(compression),
        max_records_per_file,
        check_rounding=doubles == "check",
    )
