"""The one interface to rows in files. Reading, training, scoring, Spark and Beam all use it."""

import contextlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.batches import first_rows
from sparktfrecord.codec.buffers import offsets_from_lengths
from sparktfrecord.codec.flatten import flatten
from sparktfrecord.errors import (
    ContentError,
    DataLossError,
    LimitError,
    ModelInputError,
    RecordError,
    SchemaError,
)
from sparktfrecord.files.splits import Split, divide
from sparktfrecord.files.versions import identity
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.threads import Workers

Batches = Iterator[pa.RecordBatch]
# Gives the file of a batch's row, and the row's position there, from 1.
Locate = Callable[[int], tuple[str, int]]
# Takes a bad row's file, its position, and what is wrong with it.
Reject = Callable[[str, int, str], None]
Result = TypeVar("Result")
SomeSource = TypeVar("SomeSource", bound="Source")

BATCH_BYTES = 4 << 20
# Each column of a batch costs about as much as moving this many bytes.
_COLUMN_BYTES = 8 << 10
_MAX_WIDE_BYTES = 32 << 20
# The errors that one row can cause. Any other is a failure of the job itself.
_ROW_FAULTS = (RecordError, SchemaError, DataLossError, LimitError, ModelInputError)


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(ABC):
    """Columns, and the splits that hold their rows. Batches have exactly its schema."""

    description: Description
    splits: Sequence[Split]
    # Columns with a value known to be missing, which is then reported before training starts.
    with_gaps: frozenset[str] = frozenset()
    # Shapes that the source knows better than its description does.
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    is_pickled_whole: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A task is sent its own splits, and needs no list of the others."""
        if self.is_pickled_whole:
            return vars(self)
        return vars(self) | {name: () for name in ("splits", "shards") if name in vars(self)}

    @abstractmethod
    def read(self, splits: Sequence[Split], batch_bytes: int | None = None) -> Batches:
        """Yield the rows of some splits, in batches of about `batch_bytes`, or the usual size."""

    def worthwhile_bytes(self, batch_bytes: int = BATCH_BYTES) -> int:
        """Raise a batch's size where there are many columns."""
        columns = len(self.description.layout.columns)
        return max(batch_bytes, min(_MAX_WIDE_BYTES, _COLUMN_BYTES * columns))

    def stream(
        self, n_max: int | None = None, change: Callable[[Batches], Batches] = iter
    ) -> Batches:
        """Yield all the rows, or the first `n_max` of those that `change` makes of them."""
        return first_rows(change(self.read(self.splits)), n_max)

    def map_tasks(
        self, function: Callable[[Batches], Result], workers: Workers, task_bytes: int
    ) -> list[Result]:
        """Return what `function` makes of each task's batches, in order."""
        tasks = self.tasks(workers.count, task_bytes)
        return workers.map(lambda task: function(self.read(task)), tasks)

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        """Say where each row lies. A format whose rows can fail one by one rejects those."""
        for split in splits:
            first = split.first_row + 1
            for batch in self.read([split]):
                yield batch, in_file(str(split.location), range(first, first := first + len(batch)))

    @contextlib.contextmanager
    def naming_records(self, splits: Sequence[Split] | None = None) -> Iterator[None]:
        """Say where a value lies that cannot be decoded. Shuffled rows no longer know."""
        try:
            yield
        except ContentError as error:
            if place := self.place_of(error.column, error.content, splits or self.splits):
                raise RecordError(f"Cannot read {place}: {error}") from None
            raise

    def place_of(self, column: str, content: bytes, splits: Sequence[Split]) -> str | None:
        source = self.select([column])
        (own,) = source.description.layout.columns
        for batch, locate in source.read_located(splits, lambda *_: None):
            for leaf in flatten(batch.column(column), own, may_split=False):
                if leaf.values.type in (pa.binary(), pa.string()):
                    at = pc.index(leaf.values.view(pa.binary()), content).as_py()
                    if at >= 0:
                        return "{}, record {}".format(*locate(leaf.row_of(at)))
        return None

    @property
    def schema(self) -> pa.Schema:
        return self.description.layout.schema

    @property
    def rows(self) -> int:
        """The number of rows, which is known once the source has been prepared."""
        return sum(split.rows or 0 for split in self.splits)

    def tasks(self, workers: int, task_bytes: int) -> list[list[Split]]:
        return divide(self.splits, workers, task_bytes)

    def select(self: SomeSource, columns: Sequence[str]) -> SomeSource:
        layout = self.description.layout.select(columns)
        return replace(self, description=replace(self.description, layout=layout))

    def retyped(self: SomeSource, change: Callable[[Column], Column]) -> SomeSource:
        layout = self.description.layout
        layout = replace(layout, columns=tuple(map(change, layout.columns)))
        return replace(self, description=replace(self.description, layout=layout))

    def distinct(self, column: str) -> pa.Array:
        """Return a column's distinct values; sorted, or for a factor its levels in their order."""
        data_type = self.schema.field(column).type
        while pa.types.is_list(data_type):
            data_type = data_type.value_type
        is_factor = pa.types.is_dictionary(data_type)
        parts = [pa.array([], pa.string() if is_factor else data_type)]
        unmerged = 0
        for batch in self.select([column]).stream():
            array = batch[0]
            while pa.types.is_nested(array.type):
                array = array.flatten()
            values = array.dictionary if isinstance(array, pa.DictionaryArray) else array.unique()
            parts.append(values.cast(parts[0].type))
            # Merging for each batch would take quadratic time, and only at the end too much memory.
            if (unmerged := unmerged + len(values)) > len(parts[0]):
                parts, unmerged = [pa.chunked_array(parts).unique()], 0
        found = pa.chunked_array(parts).unique().drop_null()
        return found if is_factor else found.sort()

    # The rest serves training.

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> "Source":
        """Choose columns, and learn the count of rows and the lengths of arrays not `shaped`."""
        return self.select(columns)

    def for_tensors(self) -> "Source":
        """Read each column as the type that is cheapest to make its tensor of."""
        return self

    @property
    def row_bytes(self) -> float:
        return sum(split.size for split in self.splits) / max(1, self.rows)

    @property
    def open_split_bytes(self) -> int:
        """Return the bytes that a split holds in memory while it is being read."""
        return 2 << 20

    def size_marks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return row numbers from the first to the end, and the decoded bytes before each."""
        sizes = np.array([(split.rows or 0, split.size) for split in self.splits]).reshape(-1, 2)
        return offsets_from_lengths(sizes[:, 0]), offsets_from_lengths(sizes[:, 1])

    def versions(self) -> list[Any]:
        """Return what would change if any of the rows did."""
        return [
            (
                str(one.location),
                one.start,
                one.end,
                one.partition,
                identity(one.location, one.version),
            )
            for one in self.splits
        ]

    def completed(self, block: pa.Table) -> pa.Table:
        """Load what is best loaded after shuffling."""
        return block

    def completed_batches(self, batches: Batches) -> Batches:
        return batches

    def lengths(self, batch: pa.RecordBatch, column: str) -> np.ndarray:
        return np.asarray(pc.list_value_length(batch[column]).fill_null(0))


def in_file(file: str, positions: Sequence[int]) -> Locate:
    return lambda index: (file, positions[index])


def in_parts(starts: Sequence[int], parts: Sequence[Locate]) -> Locate:
    """Locate rows that were put end to end, given where each part starts."""

    def locate(index: int) -> tuple[str, int]:
        part = bisect_right(starts, index) - 1
        return parts[part](index - starts[part])

    return parts[0] if len(parts) == 1 else locate


def isolating(
    attempt: Callable[[int, int], Result], rows: int, locate: Locate, reject: Reject, first: int = 0
) -> Iterator[tuple[Result, Locate]]:
    """Try a range of rows, and halve any that fails until each bad row stands alone."""
    try:
        result = attempt(first, first + rows)
    except _ROW_FAULTS as fault:
        if rows == 1:
            reject(*locate(first), str(fault))
            return
    else:
        yield result, (lambda index: locate(first + index)) if first else locate
        return
    yield from isolating(attempt, rows // 2, locate, reject, first)
    yield from isolating(attempt, rows - rows // 2, locate, reject, first + rows // 2)
