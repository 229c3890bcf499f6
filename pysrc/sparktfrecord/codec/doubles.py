"""Rounding doubles and decimals to float32, and noticing when that is more than rounding."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import fixed_width_values
from sparktfrecord.codec.kernels.encode import narrow_doubles
from sparktfrecord.errors import DataLossError

_LARGEST_EXACT_WHOLE_DOUBLE = 2.0**53
_MAX_SHARE_OF_RANGE = 1e-3
_DOUBLE, _INT64 = struct.Struct("d"), struct.Struct("q")
_REMEDY = 'doubles = "exact" to keep the values, or doubles = "round" to accept that.'


@dataclass
class Rounding:
    """What rounding did to the finite values of one feature.

    It can be judged only at the column's end, so tasks report this to the driver.
    """

    moved: int = 0
    moved_whole: int = 0
    longest_move: float = 0.0
    least: float = math.inf
    greatest: float = -math.inf
    # One whole number that moved, as it was before and after.
    example: tuple[int, int] | None = None

    def add(self, other: "Rounding") -> None:
        self.moved += other.moved
        self.moved_whole += other.moved_whole
        self.longest_move = max(self.longest_move, other.longest_move)
        self.least, self.greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        self.example = self.example or other.example

    @property
    def changed_whole_number(self) -> tuple[int, int] | None:
        """Return an example if most of the values that moved are whole, as IDs and times are."""
        return self.example if 2 * self.moved_whole > self.moved else None


def narrow(
    values: pa.Array, name: str, rounding: Rounding | None, remedy: str = f"Use {_REMEDY}"
) -> np.ndarray:
    """Return doubles or decimals as float32, with NaN for null. Given `rounding`, check them."""
    is_decimal = pa.types.is_decimal(values.type)
    widened = values.cast(pa.float64()) if is_decimal else values
    doubles = fixed_width_values(
        widened.fill_null(np.nan) if widened.null_count else widened, np.float64
    )
    # Numba would compile a second kernel for writable input.
    doubles.flags.writeable = False
    floats = np.empty(len(doubles), np.float32)
    moved, moved_whole, *in_order = narrow_doubles(doubles, floats)
    if rounding is None or in_order[1] > in_order[2]:
        return floats
    longest_move, least, greatest = map(_from_order, in_order)
    found = Rounding(moved, moved_whole, longest_move, least, greatest)
    if math.isinf(found.longest_move):
        culprit = doubles[np.isinf(floats) & np.isfinite(doubles)][0]
        raise DataLossError(
            f'Column "{name}" holds {culprit:g}, which would become infinite as a 32-bit '
            f"float. {remedy}"
        )
    if moved_whole and rounding.example is None:
        index = np.argmax(
            np.isfinite(doubles) & (floats != doubles) & (np.floor(doubles) == doubles)
        )
        found.example = int(values[index].as_py()), int(floats[index])
    if is_decimal and max(-found.least, found.greatest) >= _LARGEST_EXACT_WHOLE_DOUBLE:
        # Such a decimal may have moved on its way to a double, and no further.
        is_suspect = (np.abs(doubles) >= _LARGEST_EXACT_WHOLE_DOUBLE) & (floats == doubles)
        for index in np.flatnonzero(is_suspect):
            before, after = Decimal(values[index].as_py()), int(floats[index])
            if before != after:
                found.add(Rounding(1, 1, example=(int(before), after)))
    rounding.add(found)
    return floats


def refuse_changed_values(by_feature: Mapping[str, Rounding]) -> None:
    for name, rounding in by_feature.items():
        if example := rounding.changed_whole_number:
            raise DataLossError(
                f'Column "{name}" holds whole numbers that a 32-bit float would change: '
                f"{example[0]} would become {example[1]}. Cast it to a 64-bit integer, or use "
                f"{_REMEDY}"
            )
        spread = rounding.greatest - rounding.least
        if spread > 0 and rounding.longest_move > _MAX_SHARE_OF_RANGE * spread:
            raise DataLossError(
                f'Column "{name}" varies too little for a 32-bit float: its values lie between '
                f"{rounding.least!r} and {rounding.greatest!r}, and rounding would move one by "
                f"{rounding.longest_move:.3g}. Subtract an offset from it, or use {_REMEDY}"
            )


def _from_order(bits: int) -> float:
    """Undo the kernel's `_in_order`."""
    return float(_DOUBLE.unpack(_INT64.pack(bits if bits >= 0 else bits ^ (2**63 - 1)))[0])
