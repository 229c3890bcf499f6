"""The numbers that a label's values go by."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.errors import ArgumentError, SchemaError, TFRecordWarning
from sparktfrecord.features.values import as_tensor_values
from sparktfrecord.features.vocabulary import Lookup

# The levels last found for each label, to notice a validation set that would number them anew.
_found: dict[str, list[Any]] = {}


class Levels:
    """Values in the order that they are numbered, or a dict with the number of each."""

    def __init__(
        self,
        label: str,
        given: Sequence[Any] | Mapping[Any, int],
        data_type: pa.DataType,
        names: Sequence[str] = (),
    ) -> None:
        """`names` is for a label that is stored as numbers: the name of each."""
        self.label, self.names = label, list(names)
        self.given = dict(given) if isinstance(given, Mapping) else list(given)
        numbers = list(given.values()) if isinstance(given, Mapping) else range(len(self.given))
        if not all(isinstance(one, Real) and one % 1 == 0 and not one < 0 for one in numbers):
            raise ArgumentError("The numbers in `levels` must be whole, and 0 or more.")
        try:
            values = as_tensor_values(pa.array(list(self.given)), data_type)
        except pa.ArrowException:
            values = pa.array([], data_type)
        if len(values.drop_null().unique()) != len(numbers):
            raise ArgumentError(
                f'`levels` must be distinct values, of the same type as the label "{label}".'
            )
        self.lookup, self.numbers = Lookup(values), np.array(numbers, np.int64)
        self.classes = int(self.numbers.max(initial=-1)) + 1

    def numbers_of(self, values: pa.Array) -> np.ndarray:
        positions = self.lookup.positions(values)
        # TFDS gives a row with no label -1.
        if (
            self.names
            and (pc.min(values).as_py() or 0) >= -1
            and (pc.max(values).as_py() or 0) < self.classes
        ):
            return positions.astype(np.int64)
        if positions.min(initial=0) < 0:
            stranger = values[int(positions.argmin())].as_py()
            shown = stranger.decode(errors="replace") if isinstance(stranger, bytes) else stranger
            raise SchemaError(
                f'The label "{self.label}" has the value {shown!r}, which is not in `levels`. '
                "List it in `levels` for the training batches, or filter those rows out."
            )
        return self.numbers[positions]


def note_levels(label: str, levels: list[Any]) -> None:
    earlier, _found[label] = _found.get(label, levels), levels
    numbers = {level: index for index, level in enumerate(earlier)}
    if any(numbers.get(level, index) != index for index, level in enumerate(levels)):
        warnings.warn(
            f'The levels of "{label}" are numbered differently here than in an earlier dataset. '
            "For a validation or test set, pass the training set as `plan`, or its `levels`.",
            TFRecordWarning,
            stacklevel=7,
        )
