"""The rows of another source for which a condition holds."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.batches import take_rows
from sparktfrecord.files.splits import Split, threads_for
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.source import Batches, Locate, Reject, Result, Source
from sparktfrecord.threads import Workers

_TASK_BYTES = 32 << 20


def filtered(source: Source, given: Any) -> Source:
    if given is None:
        return source
    return FilteredSource(
        description=source.description,
        splits=source.splits,
        shapes=source.shapes,
        inner=source,
        condition=Condition("filter", given, source.schema),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class FilteredSource(Source):
    # This source has every column that the condition may need.
    inner: Source
    condition: Condition
    # The name in `inner` of each column that the condition knows by another name.
    stored_as: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _tested(self) -> list[str]:
        return [self.stored_as.get(name, name) for name in self.condition.columns]

    @cached_property
    def _reading(self) -> Source:
        own = set(self.inner.schema.names)
        return self.inner.select(
            [*filter(own.__contains__, dict.fromkeys(self.schema.names + self._tested))]
        )

    def read(self, splits: Sequence[Split], batch_bytes: int | None = None) -> Batches:
        return self._kept(self._reading.read(splits, batch_bytes))

    def stream(
        self, n_max: int | None = None, change: Callable[[Batches], Batches] = iter
    ) -> Batches:
        return self._reading.stream(n_max, lambda batches: change(self._kept(batches)))

    def map_tasks(
        self, function: Callable[[Batches], Result], workers: Workers, task_bytes: int
    ) -> list[Result]:
        return self._reading.map_tasks(lambda own: function(self._kept(own)), workers, task_bytes)

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        # A source may add a column of its own, which is none of its schema's.
        unwanted = [name for name in self._tested if name not in self.schema.names]
        for batch, locate in self._reading.read_located(splits, reject):
            if len(rows := np.flatnonzero(self._holds(batch))):
                yield take_rows(batch.drop_columns(unwanted), rows), _through(rows, locate)

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source:
        inner, tested = self.inner.prepared(columns, shaped), self.inner.select(self._tested)

        def judge(task: list[Split]) -> list[np.ndarray]:
            return [self._holds(batch) for batch in tested.read(task)]

        parts = threads_for(inner.splits).map(judge, inner.tasks(pa.cpu_count(), _TASK_BYTES))
        mask = np.concatenate([np.empty(0, bool), *(one for part in parts for one in part)])
        return inner if mask.all() else MaskedSource.of(inner, mask)

    def _holds(self, batch: pa.RecordBatch) -> np.ndarray:
        return self.condition.holds(
            batch.select(self._tested).rename_columns(self.condition.columns)
        )

    def _kept(self, batches: Batches) -> Batches:
        for batch in batches:
            yield from _where(batch.select(self.schema.names), self._holds(batch))


@dataclass(frozen=True, kw_only=True, eq=False)
class MaskedSource(Source):
    """A filter that has been worked out, so its splits know how many rows they have left."""

    inner: Source
    # A bit for each row of `inner`.
    bits: np.ndarray
    # For each split, by its file and start: the numbers that its rows have in `inner`.
    extents: Mapping[tuple[str, int], range]

    @staticmethod
    def of(inner: Source, mask: np.ndarray) -> "MaskedSource":
        bounds = list(accumulate((split.rows or 0 for split in inner.splits), initial=0))
        extents = list(map(range, bounds, bounds[1:]))
        pairs = list(zip(inner.splits, extents, strict=True))
        counts = [int(np.count_nonzero(mask[one.start : one.stop])) for one in extents]
        return MaskedSource(
            description=inner.description,
            splits=[
                replace(one, rows=count)
                for one, count in zip(inner.splits, counts, strict=True)
                if count
            ],
            shapes=inner.shapes,
            inner=replace(inner, is_pickled_whole=True),
            bits=np.packbits(mask),
            extents={(str(split.location), split.start): extent for split, extent in pairs},
        )

    def inner_rows(self) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(self.bits)).astype(
            np.uint32 if len(self.bits) < 1 << 29 else np.int64
        )

    @cached_property
    def reading(self) -> Source:
        return replace(self.inner, description=self.description)

    def read(self, splits: Sequence[Split], batch_bytes: int | None = None) -> Batches:
        extents = (self.extents[str(split.location), split.start] for split in splits)
        mask = np.concatenate([np.empty(0, bool), *map(self._mask, extents)])
        for batch in self.reading.read(splits, batch_bytes):
            own, mask = mask[: len(batch)], mask[len(batch) :]
            yield from _where(batch, own)

    def read_located(
        self, splits: Sequence[Split], reject: Reject
    ) -> Iterator[tuple[pa.RecordBatch, Locate]]:
        """This serves only to find a value, so rows that are left out do no harm."""
        return self.reading.read_located(splits, reject)

    def _mask(self, rows: range) -> np.ndarray:
        bits = np.unpackbits(self.bits[rows.start // 8 : -(-rows.stop // 8)])
        return bits[rows.start % 8 :][: len(rows)].view(bool)

    def distinct(self, column: str) -> pa.Array:
        """A factor keeps all its levels, so that they have the same numbers under any filter."""
        is_factor = pa.types.is_dictionary(self.schema.field(column).type)
        return self.reading.distinct(column) if is_factor else super().distinct(column)

    def for_tensors(self) -> Source:
        return replace(self, description=self.reading.for_tensors().description)

    @property
    def row_bytes(self) -> float:
        return self.reading.row_bytes

    @property
    def open_split_bytes(self) -> int:
        return self.reading.open_split_bytes

    def size_marks(self) -> tuple[np.ndarray, np.ndarray]:
        rows, sizes = self.reading.size_marks()
        kept = self.inner_rows().searchsorted(rows)
        shares = np.diff(kept) / np.maximum(1, np.diff(rows))
        return kept, np.cumsum(np.append(0, np.diff(sizes) * shares)).astype(np.int64)

    def versions(self) -> list[Any]:
        return [self.reading.versions(), hashlib.sha256(self.bits.data).hexdigest()]


def _where(batch: pa.RecordBatch, mask: np.ndarray) -> Batches:
    if mask.all():
        yield batch
    elif mask.any():
        yield batch.filter(mask) if batch.num_columns else batch[: np.count_nonzero(mask)]


def _through(rows: np.ndarray, locate: Locate) -> Locate:
    return lambda index: locate(int(rows[index]))
