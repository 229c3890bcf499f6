"""Rounding doubles and decimals to float32, and noticing when that is more than rounding."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import fixed_width_values
from sparktfrecord.codec.kernels.encode import narrow_doubles
from sparktfrecord.errors import DataLossError

_LARGEST_EXACT_WHOLE_DOUBLE = 2.0**53


@dataclass
class Rounding:
    """What rounding did to each feature.

    Whether a column holds only whole numbers is known only at its end, so tasks report
    this and the driver judges it before publishing.
    """

    is_checked: bool = True
    with_fractions: set[str] = field(default_factory=set)
    changes: dict[str, tuple[int, int]] = field(default_factory=dict)

    def narrow(self, values: pa.Array, name: str) -> np.ndarray:
        """Return `values`, which are doubles or decimals, as float32 with NaN for null."""
        is_decimal = pa.types.is_decimal(values.type)
        widened = values.cast(pa.float64()) if is_decimal else values
        doubles = fixed_width_values(
            widened.fill_null(np.nan) if widened.null_count else widened, np.float64
        )
        # Numba would compile a second kernel for writable input.
        doubles.flags.writeable = False
        floats = np.empty(len(doubles), np.float32)
        has_fraction, overflowed, changed = narrow_doubles(doubles, floats)
        if not self.is_checked:
            return floats
        if overflowed:
            culprit = doubles[np.isinf(floats) & np.isfinite(doubles)][0]
            raise DataLossError(
                f'Column "{name}" holds {culprit:g}, which would become infinite as a 32-bit '
                'float. Use doubles = "exact" to keep it, or doubles = "round" to accept that.'
            )
        if has_fraction:
            self.with_fractions.add(name)
        elif (changed or is_decimal) and name not in self.changes:
            suspects = np.isfinite(doubles) & (floats != doubles)
            if is_decimal:
                suspects |= np.abs(doubles) >= _LARGEST_EXACT_WHOLE_DOUBLE
            for index in np.flatnonzero(suspects):
                before, after = Decimal(values[index].as_py()), int(floats[index])
                if before != after:
                    self.changes[name] = int(before), after
                    break
        return floats


def refuse_changed_whole_numbers(parts: Iterable[Rounding]) -> None:
    parts = list(parts)
    with_fractions = set().union(*(part.with_fractions for part in parts))
    for part in parts:
        for name, (before, after) in part.changes.items():
            if name not in with_fractions:
                raise DataLossError(
                    f'Column "{name}" holds whole numbers that a 32-bit float would change: '
                    f"{before} would become {after}. Cast it to a 64-bit integer, or use "
                    'doubles = "exact" to keep the values, or doubles = "round" to accept that.'
                )
