"""The least and the greatest value of each column in a shard, by which a filter can skip it."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.kernels import ranges as kernels
from sparktfrecord.codec.kernels.ranges import MAX_INT64, MIN_INT64
from sparktfrecord.codec.records import Records
from sparktfrecord.schema.layout import BYTE_ARRAY, Feature, Kind, Layout

# The least value, the greatest, and whether there are nulls, in the records' own terms. A bound
# is None if it is unknown. With no values at all the list is empty.
Range = list[Any]

# Each column with a range slows a write, and adds to each task's result.
_MAX_COLUMNS = 32
# Past this many in one manifest, only the columns that tell shards apart best are kept.
_MAX_RANGES = 1 << 17
_NOTHING = np.array((MAX_INT64, MAX_INT64, MIN_INT64, MIN_INT64, 0, 0), kernels.RANGE)


def ranged_features(layout: Layout) -> list[Feature]:
    """Return columns of single values whose order is that of their stored form."""
    found = [
        feature
        for column in (layout.stored_columns if layout.record_type != BYTE_ARRAY else ())
        if not pa.types.is_nested(column.type) and column.type not in (pa.binary(), pa.null())
        for feature in column.features
        if not feature.as_bits
        and (
            feature.kind != Kind.BYTES
            or feature.type == pa.string()
            or pa.types.is_dictionary(feature.type)
        )
    ]
    # In a wide table, people filter by time, by the keys at its start, or by what they added last.
    likeliest = sorted(
        range(len(found)),
        key=lambda at: (not pa.types.is_temporal(found[at].type), min(at, len(found) - 1 - at)),
    )
    return [found[at] for at in sorted(likeliest[:_MAX_COLUMNS])]


class Ranges:
    """Follows the records of one shard as they come from the encoder."""

    def __init__(self) -> None:
        self._found: np.ndarray | None = None
        self._rows = 0

    def add(self, records: Records) -> None:
        if (sources := records.ranged_sources) is not None:
            if self._found is None:
                self._found = np.repeat(_NOTHING, len(sources))
            first = records.first_row
            kernels.note_ranges(sources, first, first + len(records), self._found)
            self._rows += len(records)

    def packed(self) -> bytes:
        """Return what a task reports."""
        if self._found is None:
            return b""
        found = self._found.copy()
        found["values"] = np.minimum(found["values"], 1) + (found["values"] == self._rows)
        found["turns"] = found["turns"] > kernels.MAX_TURNS
        return found.tobytes()


def unpacked_ranges(packed: Sequence[bytes], layout: Layout) -> list[dict[str, Range]]:
    """Return each shard's ranges by column."""
    features = ranged_features(layout)
    if not features or not all(packed):
        return [{} for _ in packed]
    table = np.frombuffer(b"".join(packed), kernels.RANGE).reshape(len(packed), len(features))
    kept = sorted(
        range(len(features)),
        key=lambda at: _overlap(table[:, at]) if len(packed) * len(features) > _MAX_RANGES else 0,
    )
    kept = kept[: max(1, _MAX_RANGES // len(packed))]
    return [
        {
            features[at].name: _range(features[at].kind, *one[:-1])
            for at, one in zip(kept, row, strict=True)
            if not one[-1]
        }
        for row in table[:, kept].tolist()
    ]


def _overlap(ranges: np.ndarray) -> float:
    """Return the share of the shards that a typical shard's least value does not rule out."""
    if ranges["turns"].any():
        return 1.0
    least, greatest = np.sort(ranges["least"]), np.sort(ranges["greatest"])
    holding = least.searchsorted(least, "right") - greatest.searchsorted(least)
    return float(holding.mean() / len(ranges))


def _range(
    kind: Kind, least: int, least_rest: int, greatest: int, greatest_rest: int, values: int
) -> Range:
    """`values` is 0 if no row has one, 1 if some have, and 2 if all have."""
    if not values:
        return []
    if kind == Kind.BYTES:
        return [
            _text(least, least_rest)[0],
            _text_above(*_text(greatest, greatest_rest)),
            values == 1,
        ]
    return [*(one if kind == Kind.INT64 else _float(one) for one in (least, greatest)), values == 1]


def _float(order: int) -> float | None:
    if abs(order) >= kernels.INFINITY_BITS:
        return None
    (size,) = struct.unpack("f", struct.pack("i", abs(order)))
    return float(size if order >= 0 else -size)


def _text(word: int, rest: int) -> tuple[str, bool]:
    """Return the start of a text, and whether that is all of it."""
    content = struct.pack(">2Q", word - MIN_INT64, rest - MIN_INT64)
    size = content[-1]
    return content[: min(size, kernels.TEXT_BYTES)].decode(
        errors="ignore"
    ), size <= kernels.TEXT_BYTES


def _text_above(start: str, is_whole: bool) -> str | None:
    if is_whole:
        return start
    return start[:-1] + chr(ord(start[-1]) + 1) if start and start[-1] < "\ud7ff" else None
