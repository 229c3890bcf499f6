"""Framed records to Arrow batches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.assemble import assemble
from sparktfrecord.codec.buffers import fixed_width_values, offsets_from_lengths
from sparktfrecord.codec.flatten import Leaf
from sparktfrecord.codec.from_wire import Mismatch, logical_values, plain_type
from sparktfrecord.codec.kernels.gather import (
    COUNT,
    IS_ASCII,
    IS_TEXT,
    KINDS,
    MAX_COUNT,
    REQUEST_COLUMNS,
    TOTAL_COUNT,
)
from sparktfrecord.codec.kernels.keys import CONTEXT, FEATURE_LISTS
from sparktfrecord.codec.parser import Cells, Parser
from sparktfrecord.codec.records import BadRecord, Records
from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.layout import BYTE_ARRAY, EXAMPLE, Column, Feature, Kind
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import type_name

_TEXT = pa.string()


class Decoder:
    """Decodes the stored columns of a description. Other features are skipped. Not thread-safe."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._layout = layout = description.layout
        self._levels = {
            feature.name: pa.array(description.profile(feature.name).levels, pa.string())
            for feature in layout.features
            if pa.types.is_dictionary(feature.type)
        }
        self._parser = parser = Parser(read_feature_lists=layout.record_type != EXAMPLE)
        # Each feature's slots: for its values, then for the lengths of its inner arrays.
        self._slots: dict[str, list[int]] = {}
        requests = []
        for feature in layout.features:
            keys = [feature.name, *feature.length_keys]
            slots = self._slots[feature.name] = [parser.new_slot() for _ in keys]
            for key, slot in zip(keys, slots, strict=True):
                parser.route(CONTEXT, key, slot)
            parser.route(FEATURE_LISTS, feature.name, *slots[:2])
            requests.append((feature.kind, feature.depth == 0, feature.type == _TEXT))
            requests += [(Kind.INT64, False, False)] * len(keys[1:])
        self._requests = np.array(requests, np.int64).reshape(-1, REQUEST_COLUMNS)
        # Columns that need no work of their own are made together.
        self._plain: list[Feature] = []
        self._others: list[tuple[int, Column]] = []
        stored = []
        for place, column in enumerate(layout.stored_columns):
            feature = column.features[0]
            if pa.types.is_nested(column.type) or (data_type := plain_type(feature)) is None:
                self._others.append((place, column))
            else:
                self._plain.append(feature)
                stored.append((feature.name, data_type))
        self._plain_slots = np.array([self._slots[one.name][0] for one in self._plain], np.int64)
        self._stored_schema = pa.schema(stored)
        self._plain_schema = pa.schema((one.name, one.type) for one in self._plain)

    def decode(
        self, records: Records, skipped: list[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield a row for each record. Given `skipped`, list unsound records there and go on."""
        try:
            yield from self._batches(records, skipped)
        except Mismatch:
            raise self._first_misfit(records) from None

    def _batches(self, records: Records, skipped: list[int] | None) -> Iterator[pa.RecordBatch]:
        if self._layout.record_type == BYTE_ARRAY:
            arrays = [
                logical_values(records.payloads(), one, None) for one in self._layout.features
            ]
            yield self._from_arrays(arrays, len(records))
        else:
            yield from map(self._batch, self._parser.parse(records, skipped))

    def _batch(self, cells: Cells) -> pa.RecordBatch:
        cells.gather(self._requests, len(self._plain))
        plain = self._plain_batch(cells)
        if not self._others:
            return plain
        arrays = plain.columns
        for place, column in self._others:
            arrays.insert(place, self._column(cells, column))
        return self._from_arrays(arrays, cells.rows)

    def _plain_batch(self, cells: Cells) -> pa.RecordBatch:
        """A column that may not fit is also made alone, which says what is wrong with it."""
        slots = self._plain_slots
        places, is_text = cells.places[slots], self._requests[slots, IS_TEXT]
        for at in np.flatnonzero((places[:, COUNT] < 0) | (is_text > places[:, IS_ASCII])):
            self._values(cells, self._plain[at])
        batch = cells.batch(slots, self._stored_schema)
        if self._stored_schema == self._plain_schema:
            return batch
        try:
            # Unlike a batch, a reader casts all its columns in one call.
            reader = pa.RecordBatchReader.from_batches(self._stored_schema, [batch])
            return reader.cast(self._plain_schema).read_next_batch()
        except pa.ArrowInvalid:
            for feature in self._plain:
                self._values(cells, feature)
            raise

    def _from_arrays(self, arrays: list[pa.Array], rows: int) -> pa.RecordBatch:
        if not arrays:
            return pa.record_batch([pa.nulls(rows)], names=["rows"]).select([])
        return pa.RecordBatch.from_arrays(arrays, schema=self._layout.stored_schema)

    def _column(self, cells: Cells, column: Column) -> pa.Array:
        if pa.types.is_nested(column.type):
            return assemble(column, [self._leaf(cells, feature) for feature in column.features])
        return self._values(cells, column.features[0])

    def _values(self, cells: Cells, feature: Feature) -> pa.Array:
        slot = self._slots[feature.name][0]
        _require_kind(cells, slot, feature.name, feature.kind, feature.type)
        if feature.depth == 0 and (count := cells.tallies[slot][MAX_COUNT]) > 1:
            raise Mismatch(
                f'feature "{feature.name}" has {count} values where one is expected. '
                "In `schema`, make it an array."
            )
        values = cells.values(slot, feature.kind)
        return logical_values(values, feature, self._levels.get(feature.name))

    def _leaf(self, cells: Cells, feature: Feature) -> Leaf:
        values = self._values(cells, feature)
        if feature.depth == 0:
            return Leaf(values, None, ())
        values_slot, *length_slots = self._slots[feature.name]
        outermost, *inner_slots = [*length_slots, values_slot]
        offsets = [offsets_from_lengths(cells.counts(outermost))]
        row_starts = offsets[0]
        for key, slot, inner in zip(feature.length_keys, length_slots, inner_slots, strict=True):
            _require_kind(cells, slot, key, Kind.INT64, pa.int64())
            lengths = fixed_width_values(cells.values(slot, Kind.INT64), np.int64)
            offsets.append(offsets_from_lengths(lengths))
            row_starts = offsets[-1][row_starts]
            if (
                lengths.min(initial=0) < 0
                or lengths.max(initial=0) > cells.tallies[inner][TOTAL_COUNT]
                or not np.array_equal(np.diff(row_starts), cells.counts(inner))
            ):
                raise Mismatch(
                    f'the lengths in "{key}" do not add up to the values of "{feature.name}". '
                    "If that is a flat list, make it a flat array in `schema`."
                )
        size = self._description.profile(feature.name).vector_size
        return Leaf(values, cells.present(outermost), tuple(offsets), size)

    def _first_misfit(self, records: Records) -> BadRecord:
        """Find, by halving the run, the record that does not fit."""

        def mismatch_in(first: int, last: int) -> Mismatch | None:
            try:
                list(self._batches(records.slice(first, last), skipped=[]))
            except Mismatch as mismatch:
                return mismatch
            return None

        first, last = 0, len(records)
        while last - first > 1:
            middle = (first + last) // 2
            first, last = (first, middle) if mismatch_in(first, middle) else (middle, last)
        return BadRecord(first, str(mismatch_in(first, last)), SchemaError)


def _require_kind(cells: Cells, slot: int, key: str, kind: Kind, data_type: pa.DataType) -> None:
    if others := cells.tallies[slot][KINDS] & ~(1 << kind):
        found = Kind(others.bit_length() - 1)
        raise Mismatch(
            f'feature "{key}" holds {found.label} values, but its type {type_name(data_type)} '
            f"needs {kind.label} values. Change it in `schema`, or leave `schema` out."
        )
