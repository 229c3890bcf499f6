"""What the batching path needs of a data set, whatever its files are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.schema.profile import Description

Shape = tuple[int | None, ...]

# Each column of a batch costs about as much as moving this many bytes.
_COLUMN_BYTES = 8 << 10
_MAX_WIDE_BYTES = 32 << 20


@dataclass(frozen=True)
class Part:
    """Rows that are read from first to last. `read` takes the bytes wanted in a batch."""

    rows: int
    read: Callable[[int], Iterator[pa.RecordBatch]]


@dataclass
class Table:
    """The chosen columns of a source. Batches have exactly the description's schema."""

    description: Description
    parts: list[Part]
    row_bytes: float
    # Columns with a value known to be missing, which is then reported before training starts.
    with_gaps: set[str] = field(default_factory=set)
    # How many parts are worth reading at once, and how many may be, to mix them.
    readers: int = 1
    max_open_parts: int = 32
    # Shapes that the source knows better than the profiles do.
    shapes: dict[str, Shape] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def worthwhile(self, batch_bytes: int) -> int:
        """Raise a batch's size where there are many columns."""
        columns = len(self.description.layout.columns)
        return max(batch_bytes, min(_MAX_WIDE_BYTES, _COLUMN_BYTES * columns))

    def complete(self, block: pa.Table) -> pa.Table:
        """Load what is best loaded after shuffling."""
        return block

    def lengths(self, window: pa.Table, column: str) -> np.ndarray:
        return np.asarray(pc.list_value_length(window[column]).fill_null(0))


class Source(ABC):
    schema: pa.Schema

    @abstractmethod
    def open(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Table:
        """Prepare to read `columns`. Those in `shaped` need no scan to learn their shapes."""

    @abstractmethod
    def distinct(self, column: str) -> pa.Array:
        """Return a column's distinct values; sorted, or for a factor its levels in their order."""


def distinct_values(arrays: Iterator[pa.Array], data_type: pa.DataType) -> pa.Array:
    """Sort the values of a column's batches; factor levels keep their order."""
    while pa.types.is_list(data_type):
        data_type = data_type.value_type
    is_factor = pa.types.is_dictionary(data_type)
    found = pa.array([], pa.string() if is_factor else data_type)
    for array in arrays:
        while pa.types.is_nested(array.type):
            array = array.flatten()
        values = array.dictionary if isinstance(array, pa.DictionaryArray) else array.unique()
        found = pa.concat_arrays([found, values.cast(found.type)]).unique()
    return found.drop_null() if is_factor else found.drop_null().sort()
