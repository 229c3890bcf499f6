"""A hash of each row's values that is the same from Spark, Parquet and TFRecord."""

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import validity
from sparktfrecord.codec.flatten import Leaf, dictionary_values, flatten
from sparktfrecord.codec.kernels.hashes import hash_bytes, hash_words
from sparktfrecord.codec.to_wire import as_int64
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.features.arrays import as_numbers
from sparktfrecord.features.vocabulary import hashed
from sparktfrecord.schema.layout import Column, Feature, Kind
from sparktfrecord.schema.types import logical_type

_MISSING = -0x5851F42D4C957F2D


def row_hashes(batch: pa.RecordBatch) -> np.ndarray:
    """The order of the columns counts, and their names do not."""
    hashes = np.zeros(len(batch), np.int64)
    try:
        for field, array in zip(batch.schema, batch.columns, strict=True):
            column = Column(field.name, logical_type(field.type, field.name), as_bits=True)
            for feature, leaf in zip(column.features, flatten(array, column), strict=True):
                if not feature.is_marker:
                    hashes = mixed(hashes + _of_leaf(leaf, feature))
    except BatchTooLarge:
        half = len(batch) // 2
        return np.concatenate([row_hashes(batch[:half]), row_hashes(batch[half:])])
    return hashes


def mixed(words: np.ndarray) -> np.ndarray:
    hash_words(words, hashes := np.empty(len(words), np.int64))
    return hashes


def _of_leaf(leaf: Leaf, feature: Feature) -> np.ndarray:
    values = leaf.values
    values = dictionary_values(values) if isinstance(values, pa.DictionaryArray) else values
    if feature.kind == Kind.FLOAT:
        # Hash the values as records hold them: rounded, and with a null as NaN.
        floats = values.cast(pa.float64()).cast(pa.float32(), safe=False).fill_null(np.nan)
        numbers = as_numbers([floats]) + np.float32(0)
        words = np.where(np.isnan(numbers), -1, numbers.view(np.int32)).astype(np.int32)
    else:
        is_bytes = feature.kind == Kind.BYTES
        words = hashed(values)[2] if is_bytes else as_numbers([as_int64(values, feature)])
        if (present := validity(values)) is not None:
            words = np.where(present, words, _MISSING)
    if not leaf.offsets:
        return words.astype(np.int64)
    content, offsets = words.view(np.uint8), leaf.row_starts()[-1] * words.itemsize
    content.flags.writeable = offsets.flags.writeable = False
    hash_bytes(content, offsets, hashes := np.empty(len(offsets) - 1, np.int64))
    return hashes
