"""A batch's columns as a model's input tensors."""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import quoted
from sparktfrecord.codec.buffers import list_array, offsets_from_lengths, validity
from sparktfrecord.codec.encoder import Encoder
from sparktfrecord.codec.flatten import Leaf, flatten
from sparktfrecord.errors import SchemaError
from sparktfrecord.features.arrays import as_numbers, shaped_values, side_by_side, typed
from sparktfrecord.features.tensors import Tensor
from sparktfrecord.predict.binding import Feed
from sparktfrecord.schema.layout import Column, layout_for

# A column's values end to end, and for arrays how many each row has.
Part = tuple[np.ndarray, np.ndarray | None]


def gaps_in(feeds: list[Feed], batch: pa.RecordBatch) -> dict[str, np.ndarray]:
    """Return which rows have a value, for each column that the model needs and that has nulls."""
    masks = {name: validity(batch.column(name)) for feed in feeds for name in _required(feed)}
    return {name: mask for name, mask in masks.items() if mask is not None}


def _required(feed: Feed) -> list[str]:
    if not feed.encodes:
        return [column.name for column in feed.columns]
    pairs = zip(feed.columns, feed.features, strict=True)
    return [column.name for column, feature in pairs if feature and feature.is_required]


def tensor_groups(
    feeds: list[Feed], batch: pa.RecordBatch
) -> tuple[np.ndarray | None, Iterable[list[np.ndarray]]]:
    """Return the inputs of each group of rows that share their shapes, and any new order of rows.

    Padding instead would change what a model without masking predicts.
    """
    parts = _parts(feeds, batch)
    sizes = np.array([own for some in parts for _, own in some if own is not None])
    if not sizes.size or (sizes == sizes[:, :1]).all():
        return None, [[_tensor(*pair, len(batch)) for pair in zip(feeds, parts, strict=True)]]
    order = np.lexsort(sizes)
    changes = np.flatnonzero(np.diff(sizes[:, order]).any(0)) + 1
    bounds = np.concatenate([[0], changes, [len(batch)]])

    def cut(values: np.ndarray, own_sizes: np.ndarray | None) -> list[Part]:
        places = bounds if own_sizes is None else offsets_from_lengths(own_sizes)[bounds]
        return [(values[start:end], own_sizes) for start, end in pairwise(places.tolist())]

    cuts = [[cut(*part) for part in some] for some in _parts(feeds, batch.take(order))]
    return order, (
        [
            _tensor(feed, [one[group] for one in some], rows)
            for feed, some in zip(feeds, cuts, strict=True)
        ]
        for group, rows in enumerate(np.diff(bounds).tolist())
    )


def _parts(feeds: list[Feed], batch: pa.RecordBatch) -> list[list[Part]]:
    return [[_part(feed, column, batch) for column in _sources(feed)] for feed in feeds]


def _sources(feed: Feed) -> tuple[Column | None, ...]:
    return (None,) if feed.encodes else feed.columns


def _part(feed: Feed, column: Column | None, batch: pa.RecordBatch) -> Part:
    if column is None:
        return _examples(feed, batch).to_numpy(zero_copy_only=False), None
    leaf, tensor = _planned(batch, column, feed.port.type)
    values = shaped_values(leaf, tensor)[0]
    is_plain = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
    flat = as_numbers([values]) if is_plain else values.to_numpy(zero_copy_only=False)
    return flat, np.diff(leaf.row_starts()[-1]) if leaf.offsets else None


def _planned(batch: pa.RecordBatch, column: Column, wanted: pa.DataType) -> tuple[Leaf, Tensor]:
    (leaf,) = flatten(batch.column(column.name), column)
    return leaf, Tensor(column.name, column, 0, wanted, (None,) * len(leaf.offsets))


def _examples(feed: Feed, batch: pa.RecordBatch) -> pa.Array:
    arrays = {}
    for column, feature in zip(feed.columns, feed.features, strict=True):
        if feature is None:
            arrays[column.name] = batch.column(column.name)
            continue
        leaf, tensor = _planned(batch, column, feature.type)
        values, is_array = typed(leaf.values, tensor), bool(leaf.offsets)
        arrays[feature.name] = (
            list_array(leaf.row_starts()[-1], values, leaf.present) if is_array else values
        )
    table = pa.record_batch(arrays)
    encoder = Encoder(layout_for(table.schema, str(feed.port.record_type)), table.schema.names)
    return pa.concat_arrays([records.payloads() for records in encoder.encode(table)])


def _tensor(feed: Feed, parts: list[Part], rows: int) -> np.ndarray:
    matrix = side_by_side([values.reshape(rows, len(values) // rows) for values, _ in parts])
    width, shape = matrix.shape[1], feed.port.shape
    if shape is None:
        return matrix[:, 0] if len(parts) == 1 and parts[0][1] is None else matrix
    unit = math.prod(size or 1 for size in shape[1:])
    if width % unit or (None not in shape[1:] and width != unit):
        raise SchemaError(
            f"A row of {quoted([one.name for one in feed.columns])} has {width} values, "
            f"but the model takes {feed.port}. Pad or cut the arrays to that size. If a plan "
            "did so in training, score with that plan."
        )
    return matrix.reshape(rows, *(size or width // unit for size in shape[1:]))
