"""One pass over batches that sums up each of their features."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.batches import filled, joined, rebatch
from sparktfrecord.codec.flatten import Leaf, dictionary_values, flatten
from sparktfrecord.codec.to_wire import as_int64
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.features.sketches import Counts, Numbers
from sparktfrecord.schema.layout import Column, Feature, Kind
from sparktfrecord.threads import Workers

# Each batch has a fixed cost for each feature.
_BATCH_BYTES = 16 << 20


class FeatureSummary:
    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        # The rows that have the feature, and its values in them that are not null.
        self.present = self.values = 0
        self.nans = self.infinities = self.bytes = 0
        self.numbers = None if feature.kind == Kind.BYTES else Numbers()
        self.counts = Counts() if self.numbers is None else self.numbers.counts
        # For a feature that holds arrays, this counts how many values each row has.
        self.lengths = Numbers() if feature.depth else None

    def add_leaf(self, leaf: Leaf, rows: int) -> None:
        values = leaf.values
        if isinstance(values, pa.DictionaryArray):
            values = dictionary_values(values)
        self.present += leaf.profile(rows).present if leaf.offsets else rows - values.null_count
        if self.lengths is not None:
            lengths = np.diff(leaf.row_starts()[-1])
            self.lengths.add_sorted(
                np.sort(lengths if leaf.present is None else lengths[leaf.present])
            )
            if self.feature.kind == Kind.FLOAT:  # As they would be in records and tensors.
                values = values.cast(pa.float64()).fill_null(np.nan)
        if values.null_count == len(values):
            return
        values = values.drop_null() if values.null_count else values
        self.values += len(values)
        if self.numbers is None:
            self.bytes += pc.sum(pc.binary_length(values)).as_py()
            self.counts.add_bytes(values, is_text=self.feature.type != pa.binary())
        elif self.feature.kind == Kind.INT64:
            self.numbers.add_sorted(np.sort(as_int64(values, self.feature).to_numpy()))
        else:
            self.numbers.add_sorted(self._finite_in_order(values))

    def add(self, other: "FeatureSummary") -> None:
        for name in ("present", "values", "nans", "infinities", "bytes"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        if self.numbers is not None and other.numbers is not None:
            self.numbers.add(other.numbers)
        else:
            self.counts.add(other.counts)
        if self.lengths is not None and other.lengths is not None:
            self.lengths.add(other.lengths)

    def _finite_in_order(self, values: pa.Array) -> np.ndarray:
        ordered = values.cast(pa.float64()).to_numpy() + 0.0  # This makes -0.0 plain 0.0.
        ordered.sort()
        first, (last, numbers) = (
            ordered.searchsorted(-np.inf, "right"),
            ordered.searchsorted([np.inf, np.nan]),
        )
        self.nans += len(ordered) - int(numbers)
        self.infinities += int(first + numbers - last)
        return ordered[first:last]


class Summary:
    """The summary of some rows. The summaries of several tasks merge into one."""

    def __init__(self, columns: Iterable[Column]) -> None:
        # Values count as what they are, however they were stored.
        self._columns = [replace(column, exact=False, sparse=False) for column in columns]
        self.rows = 0
        self.features = {
            feature.name: FeatureSummary(feature)
            for column in self._columns
            for feature in column.features
            if not feature.is_marker
        }

    def add_batches(self, batches: Iterable[pa.RecordBatch], threads: int = 1) -> "Summary":
        for group in filled(rebatch(batches, _BATCH_BYTES), _BATCH_BYTES):
            for batch in joined(group):
                self.rows += batch.num_rows
                columns = list(zip(batch.columns, self._columns, strict=True))
                Workers(threads).map(lambda pair: self._add_array(*pair), columns)
        return self

    def add(self, other: "Summary") -> "Summary":
        self.rows += other.rows
        for name, summary in self.features.items():
            summary.add(other.features[name])
        return self

    def _add_array(self, array: pa.Array, column: Column) -> None:
        try:
            leaves = list(flatten(array, column))
        except BatchTooLarge:
            self._add_array(array[: len(array) // 2], column)
            self._add_array(array[len(array) // 2 :], column)
            return
        for feature, leaf in zip(column.features, leaves, strict=True):
            if not feature.is_marker:
                self.features[feature.name].add_leaf(leaf, len(array))
