"""What folder names and manifests say of the values in shards that have not been opened."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.from_wire import Mismatch, logical_values
from sparktfrecord.codec.ranges import Range
from sparktfrecord.errors import SchemaError
from sparktfrecord.files.partitions import from_texts
from sparktfrecord.schema.layout import Column, Kind, Layout
from sparktfrecord.sources.pruning import Bounds, filter_columns, may_match
from sparktfrecord.tfrecord.shards import Shard

_WIRE_TYPES = {Kind.INT64: (int, pa.int64()), Kind.FLOAT: (float, pa.float32())}
_WIRE_TYPES |= {Kind.BYTES: (str, pa.binary())}


def shards_that_may_match(given: Any, shards: Sequence[Shard], layout: Layout) -> np.ndarray:
    """`layout` has the columns whose types are known so far."""
    constants, bounds = {}, {}
    for column in layout.select(filter_columns(given, layout.schema.names)).columns:
        data_type = pa.string() if pa.types.is_dictionary(column.type) else column.type
        if column.name not in layout.partition_by:
            bounds[column.name] = _bounds(Column(column.name, data_type, column.exact), shards)
            continue
        with contextlib.suppress(SchemaError):
            folders = [shard.partition for shard in shards]
            constants[column.name] = from_texts(pa.field(column.name, data_type), folders, [])
    return may_match(given, len(shards), constants, bounds)


def _bounds(column: Column, shards: Sequence[Shard]) -> Bounds:
    feature = column.features[0]
    kind, wire_type = _WIRE_TYPES[feature.kind]
    unknown: Range = [None, None, True]
    is_single = not pa.types.is_nested(column.type)
    ranges = [
        shard.contents.ranges.get(column.name, unknown) if shard.contents and is_single else unknown
        for shard in shards
    ]

    def ends(at: int) -> pa.Array:
        """Decode the bounds as the rows are decoded, so that both round the same way."""
        stored = [one[at] if one and type(one[at]) is kind else None for one in ranges]
        with contextlib.suppress(Mismatch):
            if any(one is not None for one in stored):
                return logical_values(pa.array(stored, wire_type), feature, None)
        return pa.nulls(len(ranges), column.type)

    has_values = np.array([bool(one) for one in ranges], bool)
    return Bounds(
        ends(0), ends(1), has_values, np.array([not one or one[2] for one in ranges], bool)
    )
