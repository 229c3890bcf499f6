"""The options of a write, checked once for every interface."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import as_given, choice, comma_separated, count, names, require_known
from sparktfrecord.errors import ArgumentError
from sparktfrecord.schema.layout import Layout, check_record_type, layout_for
from sparktfrecord.tfrecord.compression import check_compression

MODES = ("error", "append", "overwrite", "ignore", "overwrite_partitions")
ERROR, APPEND, OVERWRITE, IGNORE, OVERWRITE_PARTITIONS = MODES

# One choice for all columns, or by column. As text, that is "a=exact,b=round".
Doubles = str | Mapping[str, str]
# A writer's name, and a number that rises with each of its appends.
WriteId = tuple[str, int]


@dataclass(frozen=True)
class WriteOptions:
    layout: Layout
    mode: str
    compression: str
    max_records_per_file: int | None
    # Their doubles are rounded whatever that does to them.
    unchecked_columns: frozenset[str]
    marks_success: bool = False
    # Spark's session may mean an overwrite to keep other partitions, and cannot be asked.
    is_unsure_of_mode: bool = False
    write_id: WriteId | None = None


def write_options(
    schema: pa.Schema,
    *,
    record_type: str,
    mode: str | None,
    compression: str | None,
    partition_by: str | Iterable[str] | None,
    max_records_per_file: int | None,
    doubles: Doubles,
    vectors: str,
    unsigned: str = "check",
    write_id: Any = None,
) -> WriteOptions:
    by_column = doubles_by_column(doubles, schema.names)
    layout = layout_for(
        schema,
        check_record_type(record_type),
        names("partition_by", partition_by),
        exact={name for name, one in by_column.items() if one == "exact"},
        sparse=choice("vectors", vectors, ("dense", "sparse")) == "sparse",
        as_bits=choice("unsigned", unsigned, ("check", "bits")) == "bits",
    )
    mode = check_mode(mode or (None if write_id is None else APPEND))
    if write_id is not None and mode != APPEND:
        raise ArgumentError(
            f'`write_id` is for appends, and not for mode = "{mode}". Leave one of them out.'
        )
    if mode == OVERWRITE_PARTITIONS and not layout.partition_by:
        raise ArgumentError(
            'mode = "overwrite_partitions" needs `partition_by`. To replace all the data, use '
            'mode = "overwrite".'
        )
    if max_records_per_file is not None:
        max_records_per_file = count("max_records_per_file", max_records_per_file)
    unchecked = frozenset(name for name, one in by_column.items() if one == "round")
    return WriteOptions(
        layout,
        mode,
        check_compression(compression),
        max_records_per_file,
        unchecked,
        write_id=None if write_id is None else _checked_id(write_id),
    )


def _checked_id(given: Any) -> WriteId:
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    if not (is_pair and isinstance(given[0], str) and given[0]):
        raise ArgumentError(f"`write_id` must be a name and a whole number, not {as_given(given)}.")
    return given[0], count("write_id", given[1], minimum=0)


def check_mode(mode: str | None, choices: Sequence[str] = MODES) -> str:
    return choice("mode", mode or ERROR, choices, {"errorifexists": ERROR, "default": ERROR})


def doubles_by_column(doubles: Doubles, columns: Sequence[str]) -> dict[str, str]:
    """Columns that are not named are checked."""
    choices = ("check", "round", "exact")
    if isinstance(doubles, str) and "=" in doubles:
        pairs = (pair.rpartition("=") for pair in comma_separated(doubles) or ())
        doubles = {name.strip(): one.strip() for name, _, one in pairs}
    if not isinstance(doubles, Mapping):
        return dict.fromkeys(columns, choice("doubles", doubles, choices))
    require_known("doubles", doubles, columns)
    return {name: choice("doubles", doubles.get(name, "check"), choices) for name in columns}
