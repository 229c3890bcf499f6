"""One description for shards that come from several writes, or from none of ours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.layout import (
    BYTE_ARRAY,
    SEQUENCE_EXAMPLE,
    Column,
    Feature,
    Layout,
    check_keys,
)
from sparktfrecord.schema.profile import Description, merge_profiles
from sparktfrecord.schema.types import common_type, type_name

# For each type that inference gives, the column types that hold its values as they are.
_HOLDERS = {
    pa.int64(): (pa.int64(),),
    pa.float32(): (pa.float32(), pa.float64()),
    pa.string(): (pa.string(), pa.binary()),
    pa.binary(): (pa.binary(),),
}


def merge_written(parts: Sequence[tuple[str, Description]]) -> Description:
    """Merge the descriptions of several writes, each given with a name for errors."""
    first_source, first = parts[0]
    columns: dict[str, tuple[str, Column]] = {}
    for source, part in parts:
        layout = part.layout
        if layout.record_type != first.layout.record_type:
            raise SchemaError(
                f"{first_source} holds {first.layout.record_type} records, but {source} holds "
                f"{layout.record_type} records. Keep them in separate folders."
            )
        for name in set(layout.partition_by) ^ set(first.layout.partition_by):
            raise SchemaError(
                f'Only one of {first_source} and {source} is partitioned by "{name}". '
                "Use the same `partition_by`, or separate folders."
            )
        for column in layout.columns:
            known_source, known = columns.get(column.name, (source, column))
            columns[column.name] = known_source, _common_column(known, known_source, column, source)
    layout = replace(first.layout, columns=tuple(column for _, column in columns.values()))
    check_keys(layout)
    if layout.record_type == BYTE_ARRAY and len(layout.stored_columns) > 1:
        raise SchemaError(
            f"{first_source} and {parts[-1][0]} name their ByteArray column differently. "
            "Give it one name."
        )
    merged = Description(
        layout,
        merge_profiles(part.profiles for _, part in parts),
        sum(part.records for _, part in parts),
    )
    check_vector_sizes(merged)
    return merged


def check_vector_sizes(description: Description) -> None:
    for name, profile in description.profiles.items():
        if profile.vector_size and profile.vector_size[0] != profile.vector_size[1]:
            raise SchemaError(
                f'The vectors of "{name.rpartition("/")[0]}" have sizes from '
                f"{profile.vector_size[0]} to {profile.vector_size[1]}, and the sparse form keeps "
                'one size for all. Use vectors = "dense".'
            )


def _common_column(left: Column, left_source: str, right: Column, right_source: str) -> Column:
    if left == right:
        return left
    data_type = common_type(left.type, right.type)
    if data_type is None:
        raise SchemaError(
            f'Column "{left.name}" is {type_name(left.type)} in {left_source} but '
            f"{type_name(right.type)} in {right_source}. Cast one of them, or keep them apart."
        )
    if left.shape and right.shape and left.shape[1:] != right.shape[1:]:
        raise SchemaError(
            f'Column "{left.name}" has the shape {left.shape} in {left_source} but {right.shape} '
            f"in {right_source}. Reshape one of them, or keep them apart."
        )
    shape = left.shape if left.shape == right.shape else (None, *left.shape[1:])
    has_bits = left.as_bits or right.as_bits
    shared = partial(
        replace,
        type=data_type,
        shape=shape if left.shape and right.shape else (),
        is_half=left.is_half and right.is_half,
        as_bits=has_bits,
    )
    # Beside signed numbers, a large unsigned one would come back negative.
    for candidate in () if has_bits and left.type != right.type else (shared(left), shared(right)):
        if _wire_form(left) | _wire_form(right) <= _wire_form(candidate):
            return candidate
    raise SchemaError(
        f'Column "{left.name}" is stored one way in {left_source} and another in {right_source}. '
        "Use the same `doubles`, `vectors` and types for both, or keep them apart."
    )


def _wire_form(column: Column) -> set[tuple[str, int]]:
    return {(leaf.name, leaf.kind) for leaf in column.features if not pa.types.is_null(leaf.type)}


def columns_at_odds(written: Description, inferred: Description) -> list[Column]:
    """Return the written columns whose types might misread what other files hold."""
    others = {feature.name: feature for feature in inferred.layout.features}
    return [
        column
        for column in written.layout.stored_columns
        if any(
            leaf.name in others and not _holds(leaf, others[leaf.name]) for leaf in column.features
        )
        or (column.name in others and column.name not in column.keys)
    ]


def _holds(leaf: Feature, other: Feature) -> bool:
    if pa.types.is_null(other.type):
        return other.depth == 0
    own_type = pa.string() if pa.types.is_dictionary(leaf.type) else leaf.type
    fits_shape = leaf.depth == other.depth or (leaf.depth, other.depth) == (1, 0)
    return (
        fits_shape
        and leaf.kind == other.kind
        and own_type in _HOLDERS[other.type]
        and not leaf.is_marker
    )


def add_inferred(written: Description, inferred: Description) -> Description:
    """Add what no written column covers. The result takes its profiles from both."""
    taken = {key for column in written.layout.columns for key in (column.name, *column.keys)}
    extra = tuple(column for column in inferred.layout.columns if column.name not in taken)
    layout = Layout(
        written.layout.columns + extra,
        SEQUENCE_EXAMPLE
        if SEQUENCE_EXAMPLE in (written.layout.record_type, inferred.layout.record_type)
        else written.layout.record_type,
        written.layout.partition_by,
    )
    profiles = merge_profiles([written.profiles, inferred.profiles])
    for leaf in written.layout.features:
        other = inferred.profile(leaf.name)
        if leaf.depth == 1 and other.present and not other.extents:
            # Single values were taken for scalars there; here they are arrays of one, or of none.
            least = 1 if inferred.is_complete(leaf.name) else 0
            profiles[leaf.name].add(replace(other, present=0, extents=[(least, 1)]))
    return Description(layout, profiles, written.records + inferred.records)
