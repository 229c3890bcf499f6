"""The numbers that a label's values go by."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import ArgumentError, SchemaError, TFRecordWarning

# The levels last found for each label, to notice a validation set that would number them anew.
_found: dict[str, list[Any]] = {}


class Levels:
    """Values in the order that they are numbered, or a dict with the number of each."""

    def __init__(
        self, label: str, given: Sequence[Any] | Mapping[Any, int], data_type: pa.DataType
    ) -> None:
        self.label = label
        self.given = dict(given) if isinstance(given, Mapping) else list(given)
        numbers = list(given.values()) if isinstance(given, Mapping) else range(len(self.given))
        if not all(isinstance(one, Real) and one % 1 == 0 and not one < 0 for one in numbers):
            raise ArgumentError("The numbers in `levels` must be whole, and 0 or more.")
        try:
            values = pa.array(list(self.given)).cast(data_type).to_pylist()
        except pa.ArrowException:
            values = []
        if len(set(values)) != len(numbers):
            raise ArgumentError(f'`levels` must be distinct values of the type of "{label}".')
        # Arrow's own look-up would hash every level again for each batch.
        self._numbers = dict(zip(values, map(int, numbers), strict=True))
        self.classes = int(max(numbers, default=-1)) + 1

    def numbers_of(self, values: pa.Array) -> pa.Array:
        encoded = values.dictionary_encode()
        try:
            numbers = [self._numbers[value] for value in encoded.dictionary.to_pylist()]
        except KeyError as error:
            (stranger,) = error.args
            shown = stranger.decode(errors="replace") if isinstance(stranger, bytes) else stranger
            raise SchemaError(
                f'The label "{self.label}" has the value {shown!r}, which is not in `levels`. '
                "Add it, or filter those rows out."
            ) from None
        return pa.array(numbers, pa.int64()).take(encoded.indices)


def note_levels(label: str, levels: list[Any]) -> None:
    earlier, _found[label] = _found.get(label, levels), levels
    numbers = {level: index for index, level in enumerate(earlier)}
    if any(numbers.get(level, index) != index for index, level in enumerate(levels)):
        warnings.warn(
            f'The levels of "{label}" are numbered differently here than in an earlier dataset. '
            "For a validation or test set, pass the training set's `levels`.",
            TFRecordWarning,
            stacklevel=7,
        )
