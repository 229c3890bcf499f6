"""Arrow batches to framed records."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import address, validity
from sparktfrecord.codec.doubles import Rounding
from sparktfrecord.codec.flatten import Leaf, dictionary_values, flatten
from sparktfrecord.codec.kernels import encode as kernels
from sparktfrecord.codec.kernels.wire import FRAME_BYTES, SLACK_BYTES
from sparktfrecord.codec.ranges import ranged_features
from sparktfrecord.codec.records import Records
from sparktfrecord.codec.to_wire import wire_values
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.errors import DataLossError, LimitError
from sparktfrecord.limits import MAX_FACTOR_LEVELS, MAX_RECORD_BYTES
from sparktfrecord.schema.layout import BYTE_ARRAY, SEQUENCE_EXAMPLE, Feature, Kind, Layout
from sparktfrecord.schema.profile import Profile
from sparktfrecord.schema.types import is_wide_number

# Small enough to still be in the processor's cache when it is written or compressed.
_OUTPUT_BYTES = 1 << 19


class Encoder:
    """Encodes batches of one layout, and profiles the features as they pass."""

    def __init__(self, layout: Layout, unchecked_columns: Collection[str] = ()) -> None:
        """The doubles of `unchecked_columns` are rounded whatever that does to them."""
        self.layout = layout
        self.profiles = {feature.name: Profile() for feature in layout.features}
        self.rounding = {
            feature.name: Rounding()
            for column in layout.stored_columns
            if column.name not in unchecked_columns and not column.exact
            for feature in column.features
            if is_wide_number(feature.type)
        }
        self._keys = {key: _key_buffer(key) for column in layout.columns for key in column.keys}
        self._ranged = {feature.name for feature in ranged_features(layout)}
        self._dictionaries: dict[str, pa.Array] = {}
        self._out = np.empty(_OUTPUT_BYTES + SLACK_BYTES, np.uint8)

    def encode(self, batch: pa.RecordBatch) -> Iterator[Records]:
        """Yield a record for each row, in runs. Each run is overwritten by the next.

        `batch` holds the layout's stored columns, in their order.
        """
        rows = batch.num_rows
        if rows == 0:
            return
        try:
            leaves = [
                leaf
                for array, column in zip(batch.columns, self.layout.stored_columns, strict=True)
                for leaf in flatten(array, column)
            ]
        except BatchTooLarge:
            yield from self.encode(batch.slice(0, rows // 2))
            yield from self.encode(batch.slice(rows // 2))
            return
        context, feature_lists = _Sources(rows), _Sources(rows)
        ranged = []
        for feature, leaf in zip(self.layout.features, leaves, strict=True):
            if feature.name in self._ranged:
                ranged.append(len(context))
            is_feature_list = self.layout.is_feature_list(feature)
            self._add(feature_lists if is_feature_list else context, feature, leaf, rows)
        if self.layout.record_type == BYTE_ARRAY:
            yield from self._frame_payloads(context, leaves[0], rows)
        else:
            yield from self._write_examples(context.table(), feature_lists.table(), rows, ranged)

    def _add(self, sources: "_Sources", feature: Feature, leaf: Leaf, rows: int) -> None:
        if isinstance(leaf.values, pa.DictionaryArray):
            self.note_levels(feature.name, leaf.values.dictionary)
            leaf.values = dictionary_values(leaf.values)
            if not leaf.offsets:
                leaf.present = validity(leaf.values)
        self.profiles[feature.name].add(leaf.profile(rows))

        key = self._keys[feature.name]
        values, byte_offsets = wire_values(leaf.values, feature, self.rounding.get(feature.name))
        if not leaf.offsets or self.layout.is_feature_list(feature):
            sources.add(feature.kind, key, leaf.present, values, byte_offsets, *leaf.offsets)
            return
        row_starts = leaf.row_starts()
        sources.add(feature.kind, key, leaf.present, values, byte_offsets, row_starts[-1])
        for level, length_key in enumerate(feature.length_keys):
            key, lengths = self._keys[length_key], np.diff(leaf.offsets[level + 1])
            sources.add(Kind.INT64, key, leaf.present, lengths, None, row_starts[level])

    def note_levels(self, name: str, dictionary: pa.Array) -> None:
        """Add a factor's levels, unused ones too, to its profile."""
        last, self._dictionaries[name] = self._dictionaries.get(name), dictionary
        if last is None or not last.equals(dictionary):
            labels = dictionary[:MAX_FACTOR_LEVELS].to_pylist()
            levels = [label for label in labels if label is not None]
            self.profiles.setdefault(name, Profile()).add(Profile(levels=levels))

    def _write_examples(
        self, context: np.ndarray, feature_lists: np.ndarray, rows: int, ranged: list[int]
    ) -> Iterator[Records]:
        has_lists = self.layout.record_type == SEQUENCE_EXAMPLE
        sizes = np.zeros((2 if has_lists else 1, rows), np.int64)
        kernels.measure(context, sizes[0])
        if has_lists:
            kernels.measure(feature_lists, sizes[1])
        offsets, cursors = np.empty(rows + 1, np.int64), np.empty(rows, np.int64)
        kernels.place_records(sizes, offsets)
        return self._runs(
            offsets,
            lambda first, last, out: kernels.write_examples(
                context, feature_lists, sizes, offsets, first, last, cursors, out
            ),
            context[ranged] if ranged else None,
        )

    def _frame_payloads(self, sources: "_Sources", leaf: Leaf, rows: int) -> Iterator[Records]:
        if leaf.present is not None:
            raise DataLossError(
                f'Column "{self.layout.features[0].name}" has a null, which a ByteArray record '
                "cannot hold. Filter those rows out first."
            )
        source = sources.table()[0]
        offsets = sources.last_byte_offsets + FRAME_BYTES * np.arange(rows + 1)
        return self._runs(
            offsets,
            lambda first, last, out: kernels.write_payloads(source, offsets, first, last, out),
        )

    def _runs(
        self,
        offsets: np.ndarray,
        write: Callable[[int, int, np.ndarray], None],
        ranged: np.ndarray | None = None,
    ) -> Iterator[Records]:
        first, rows = 0, len(offsets) - 1
        while first < rows:
            fitting = int(offsets.searchsorted(offsets[first] + _OUTPUT_BYTES, "right")) - 1
            last = max(fitting, first + 1)
            size = int(offsets[last] - offsets[first])
            if size - FRAME_BYTES > MAX_RECORD_BYTES:
                raise LimitError(
                    f"A row would make a record of {size - FRAME_BYTES:,} bytes, past the limit "
                    f"of {MAX_RECORD_BYTES:,}. Split its largest value over several rows."
                )
            if size + SLACK_BYTES > len(self._out):
                self._out = np.empty(size + SLACK_BYTES, np.uint8)
            write(first, last, self._out)
            yield Records(self._out, offsets[first : last + 1] - offsets[first], ranged, first)
            first = last


class _Sources:
    """Builds the kernels' table of addresses, and keeps the arrays behind them alive."""

    def __init__(self, rows: int) -> None:
        self._all_present = np.ones(rows, bool)
        self._all_present_at = address(self._all_present)
        self._rows: list[tuple[int, ...]] = []
        self._arrays: list[tuple[np.ndarray | None, ...]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self,
        kind: Kind,
        key: np.ndarray,
        present: np.ndarray | None,
        values: np.ndarray,
        byte_offsets: np.ndarray | None,
        row_offsets: np.ndarray | None = None,
        step_offsets: np.ndarray | None = None,
    ) -> None:
        self._arrays.append((present, row_offsets, step_offsets, values, byte_offsets))
        self._rows.append(
            (
                kind,
                address(key),
                len(key),
                self._all_present_at if present is None else address(present),
                address(row_offsets),
                address(step_offsets),
                address(values),
                values.nbytes,
                address(byte_offsets),
            )
        )

    @property
    def last_byte_offsets(self) -> np.ndarray:
        return np.asarray(self._arrays[-1][-1])

    def table(self) -> np.ndarray:
        return np.array(self._rows, kernels.SOURCE)


def _key_buffer(key: str) -> np.ndarray:
    """Return a key's bytes, with spare bytes behind them for whole-word copies."""
    return np.frombuffer(key.encode() + bytes(SLACK_BYTES), np.uint8)[:-SLACK_BYTES]
