"""Statistics as TensorFlow Metadata, which TensorFlow Data Validation and TFX read."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import import_extra
from sparktfrecord.features.sketches import EXACT_VALUES, Numbers
from sparktfrecord.features.statistics import commonest, histogram
from sparktfrecord.features.summaries import FeatureSummary, Summary
from sparktfrecord.schema.layout import Kind

statistics_pb2 = import_extra("tensorflow_metadata.proto.v0.statistics_pb2", "metadata")

_TOP_VALUES = 20
_DECILES = np.linspace(0, 1, 11)


def to_statistics(summary: Summary) -> Any:
    statistics = statistics_pb2.DatasetFeatureStatisticsList()
    dataset = statistics.datasets.add(num_examples=summary.rows)
    for name, one in summary.features.items():
        entry = dataset.features.add(path={"step": [name]})
        if one.numbers is not None:
            entry.type = entry.FLOAT if one.feature.kind == Kind.FLOAT else entry.INT
            figures = _numbers(entry.num_stats, one.numbers, one.nans)
        elif one.feature.type == pa.binary():
            entry.type, figures = entry.BYTES, entry.bytes_stats
            figures.unique, figures.avg_num_bytes = (
                one.counts.distinct,
                one.bytes / (one.values or 1),
            )
        else:
            entry.type = entry.STRING
            figures = _text(entry.string_stats, one)
        common, lengths = figures.common_stats, one.lengths
        common.num_non_missing, common.num_missing = one.present, summary.rows - one.present
        if one.present:
            common.min_num_values = int(lengths.least) if lengths else 1
            common.max_num_values = int(lengths.greatest) if lengths else 1
            common.avg_num_values, common.tot_num_values = one.values / one.present, one.values
    return statistics


def _numbers(figures: Any, numbers: Numbers, nans: int) -> Any:
    if not numbers.count:
        return figures
    deciles = numbers.quantiles(_DECILES)
    figures.mean, figures.std_dev = numbers.mean, numbers.deviation(lost_degrees=0)
    figures.min, figures.median, figures.max = deciles[::5]
    figures.num_zeros = numbers.zeros
    tenths = np.full(len(deciles) - 1, numbers.count / (len(deciles) - 1))
    for kind, (counts, edges) in (
        ("STANDARD", histogram(numbers)),
        ("QUANTILES", (tenths, deciles)),
    ):
        buckets = figures.histograms.add(type=kind, num_nan=nans).buckets
        for count, (low, high) in zip(counts, pairwise(edges), strict=True):
            buckets.add(low_value=low, high_value=high, sample_count=count)
    return figures


def _text(figures: Any, summary: FeatureSummary) -> Any:
    figures.unique, figures.avg_length = (
        summary.counts.distinct,
        summary.bytes / (summary.values or 1),
    )
    for rank, (value, count) in enumerate(commonest(summary, EXACT_VALUES)):
        figures.rank_histogram.buckets.add(
            low_rank=rank, high_rank=rank, label=value, sample_count=count
        )
        if rank < _TOP_VALUES:
            figures.top_values.add(value=value, frequency=count)
    return figures
