"""One pass over the training rows, for the means, fills and vocabularies that a plan needs.

The result depends on the rows alone, so workers that each learn a plan agree. That rules out
the randomized sketches that statistics use.
"""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.errors import DataLossError, LimitError
from sparktfrecord.features.arrays import EXACT_IN_FLOAT32, Columns, nan_as_null, sized_values
from sparktfrecord.features.moments import Moments, runs_in
from sparktfrecord.features.options import MEAN, MEDIAN, MODE, PlanOptions
from sparktfrecord.features.plan import Plan, members_of
from sparktfrecord.features.steps import Settings
from sparktfrecord.features.tensors import Scaling, Tensor
from sparktfrecord.features.vocabulary import Lookup, Vocabulary
from sparktfrecord.limits import MAX_DISTINCT_VALUES
from sparktfrecord.threads import prefetched_map

# With up to this many distinct values, a median is exact.
_MEDIAN_VALUES = 1 << 16


def learners(plan: Plan) -> list[Tensor]:
    """Return the tensors that have something to learn."""
    return [
        one
        for one in members_of(plan.features)
        if one.imputation or one.scaling or (one.vocabulary and not one.vocabulary.buckets)
    ]


def learn(
    plan: Plan, read_as: Plan, options: PlanOptions, blocks: Generator[pa.Table, None, None]
) -> Plan:
    """`read_as` is the same plan, for the columns that `blocks` have."""
    totals = {tensor.name: _Evidence(tensor) for tensor in learners(read_as)}

    def examine(block: pa.Table) -> list[_Evidence]:
        columns = Columns(block)
        return [_Evidence(total.tensor).of(columns) for total in totals.values()]

    with closing(prefetched_map(examine, blocks, pa.cpu_count())) as parts:
        for part in parts:
            for evidence in part:
                totals[evidence.tensor.name].add(evidence)

    def taught(tensor: Tensor) -> Tensor:
        total = totals.get(tensor.name)
        return total.taught(tensor, Settings(options, tensor)) if total else tensor

    return replace(plan, features=plan.changed(taught).features)


class _Evidence:
    """What has been learned about one tensor from some of the rows."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._has_list = bool(tensor.vocabulary and not tensor.vocabulary.buckets)
        self._tally = _Tally(tensor)
        self._histogram = _Histogram()
        # Figures are kept for each place in the last dimension.
        self._width = tensor.inner_shape[-1] if tensor.inner_shape and tensor.scaling else 1
        self._moments = Moments()
        self._largest = 0.0

    def of(self, columns: Columns) -> "_Evidence":
        tensor = self.tensor
        (leaf,) = columns.own_leaves(tensor)
        values = nan_as_null(sized_values(leaf, tensor)[0])
        if self._has_list or tensor.imputation == MODE:
            has_fill = self._has_list and tensor.fill is not None
            self._tally.count(values.fill_null(tensor.fill) if has_fill else values)
        if tensor.scaling or tensor.imputation in (MEAN, MEDIAN):
            numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            is_finite = np.isfinite(numbers)
            finite = numbers if is_finite.all() else numbers[is_finite]
            self._moments = Moments.of(
                finite if self._width == 1 else numbers.reshape(-1, self._width)
            )
            if tensor.is_whole:
                self._largest = float(np.abs(finite).max(initial=0))
            if tensor.imputation == MEDIAN:
                self._histogram.count(finite)
        return self

    def add(self, other: "_Evidence") -> None:
        self._tally.add(other._tally)
        self._histogram.add(other._histogram)
        self._moments.add(other._moments)
        self._largest = max(self._largest, other._largest)

    def taught(self, tensor: Tensor, settings: Settings) -> Tensor:
        if self._has_list:
            values = self._tally.commonest(settings.value("min_count") or 1)
            lookup = Lookup(values[: settings.value("max_vocabulary")])
            tensor = replace(tensor, vocabulary=Vocabulary(lookup))
        if tensor.scaling:
            tensor = replace(tensor, scaling=self._scaling())
        if tensor.is_whole and tensor.type == pa.float64() and self._largest <= EXACT_IN_FLOAT32:
            tensor = replace(tensor, type=pa.float32())
        return replace(tensor, fill=self._fill(tensor)) if tensor.imputation else tensor

    def _scaling(self) -> Scaling:
        moments = self._moments
        deviations = np.sqrt(moments.squares / np.maximum(moments.count - 1, 1))
        if not np.isfinite(deviations).all():
            raise DataLossError(
                f'The values of "{self.tensor.name}" are too large to normalize. Rescale them.'
            )
        # A column that never varies is only centred, whatever its sum's rounding suggests.
        deviations = np.where(deviations > 1e-14 * np.abs(moments.mean), deviations, 1.0)
        figures = (np.broadcast_to(one, self._width) for one in (moments.mean, deviations))
        return Scaling(*(tuple(one.tolist()) for one in figures))

    def _fill(self, tensor: Tensor) -> pa.Scalar:
        modes = self._tally.commonest(1) if tensor.imputation == MODE else []
        if not len(modes) and not np.sum(self._moments.count):
            raise DataLossError(
                f'Column "{tensor.name}" has no value in the training rows, so it has no '
                f"{tensor.imputation}. Give it a `fill` by name, or leave it out of `features`."
            )
        if len(modes):
            return modes[0]
        stays_whole = tensor.type == pa.int64()
        if tensor.imputation == MEAN:
            value = float(np.average(self._moments.mean, weights=self._moments.count))
        else:
            below, above = self._histogram.middle()
            value = below if stays_whole else below / 2 + above / 2
        return pa.scalar(math.floor(value + 0.5) if stays_whole else value, tensor.type)


class _Tally:
    """How often each value comes."""

    def __init__(self, tensor: Tensor) -> None:
        self._name, self._type = tensor.name, tensor.type
        # Large offsets, since the distinct strings of a data set can pass 2 GiB.
        self._wide_type = pa.large_binary() if tensor.type == pa.binary() else tensor.type
        self._values = [pa.array([], self._wide_type)]
        self._counts: list[np.ndarray] = [np.empty(0)]

    def count(self, values: pa.Array) -> None:
        values = values.drop_null()
        if pa.types.is_floating(values.type):
            values = pa.array(values.to_numpy() + 0, values.type)  # This makes -0.0 plain 0.0.
        distinct, counts = pc.value_counts(values).flatten()
        self._values, self._counts = [distinct.cast(self._wide_type)], [counts.to_numpy()]

    def add(self, other: "_Tally") -> None:
        if len(other._values[0]):
            self._values += other._values
            self._counts += other._counts
            # Merging for each block would take quadratic time, and only at the end too much memory.
            if sum(map(len, self._counts[1:])) > 2 * len(self._counts[0]):
                self._merge()

    def commonest(self, least_count: int) -> pa.Array:
        """Return the values by falling count, and those that tie in their own order."""
        self._merge()
        table = pa.table({"count": self._counts[0], "value": self._values[0]})
        table = table.filter(self._counts[0] >= least_count)
        ordered = table.sort_by([("count", "descending"), ("value", "ascending")])
        return ordered["value"].combine_chunks().cast(self._type)

    def _merge(self) -> None:
        encoded = pa.concat_arrays(self._values).dictionary_encode()
        if len(encoded.dictionary) > MAX_DISTINCT_VALUES:
            raise LimitError(
                f'Column "{self._name}" has over {MAX_DISTINCT_VALUES:,} distinct values, which is '
                "too many to count. To encode it, use `hash_buckets`; to fill it, use `fill`."
            )
        self._counts = [np.bincount(encoded.indices.to_numpy(), np.concatenate(self._counts))]
        self._values = [encoded.dictionary]


class _Histogram:
    """Counts of numbers in order. To bound its size, it drops the numbers' last bits as needed."""

    def __init__(self) -> None:
        self._values, self._counts, self._lost_bits = np.empty(0), np.empty(0, np.int64), 0

    def count(self, numbers: np.ndarray) -> None:
        self._values, self._counts = runs_in(np.sort(numbers))

    def add(self, other: "_Histogram") -> None:
        if not len(other._values):
            return
        values = np.concatenate([self._values, other._values])
        order = np.argsort(values, kind="stable")
        self._values = values[order]
        self._counts = np.concatenate([self._counts, other._counts])[order]
        values, lengths = runs_in(self._cut())
        while len(values) > _MEDIAN_VALUES:
            self._lost_bits += 2
            values, lengths = runs_in(self._cut())
        self._values = values
        self._counts = np.add.reduceat(self._counts, np.cumsum(lengths) - lengths)

    def middle(self) -> tuple[float, float]:
        """Return the two values in the middle, which for an odd count are one."""
        ends = np.cumsum(self._counts)
        below, above = self._values[
            ends.searchsorted([(ends[-1] - 1) // 2, ends[-1] // 2], "right")
        ]
        return float(below), float(above)

    def _cut(self) -> np.ndarray:
        return (self._values.view(np.int64) & np.int64(-1 << self._lost_bits)).view(np.float64)
