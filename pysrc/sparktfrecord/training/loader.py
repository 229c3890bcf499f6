"""One side of the data as blocks of NumPy arrays, for any epoch and steps."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.batches import byte_size
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.features.arrays import Values
from sparktfrecord.features.plan import Plan
from sparktfrecord.formatting import counted
from sparktfrecord.sources.source import Source
from sparktfrecord.threads import MAX_CONVERTING_THREADS, prefetched_map
from sparktfrecord.training.bundles import Bundles
from sparktfrecord.training.indexed import Reader
from sparktfrecord.training.options import Options
from sparktfrecord.training.order import Draws, Sampling, Selection, Steps, bucket, in_windows
from sparktfrecord.training.sides import Splitter
from sparktfrecord.training.streamed import Batches, in_order

# Taking fewer batches than this is a peek, and leaves the next epoch as it was.
EPOCH_BATCHES = 8


@dataclass(frozen=True)
class Block:
    """Several batches of one size, end to end."""

    count: int
    size: int
    # The values of each bundle.
    values: list[Values]


@dataclass(frozen=True)
class Side:
    """Which rows of the data some batches have."""

    # This source has every column of the data, each in its own type.
    data: Source
    selection: Selection
    splitter: Splitter | None = None
    is_held_out: bool = False
    # The reader's `filter`, which `data` has applied.
    row_filter: Any = None


@dataclass(frozen=True)
class Loader:
    plan: Plan
    options: Options
    side: Side
    # The plan's columns, as tensors are most cheaply made of them.
    source: Source
    shuffles: bool = False
    # There is a reader only if rows are taken out of the files' order.
    reader: Reader | None = None
    sampling: Sampling | None = None
    # The length of each row, for `bucket_by`.
    lengths: np.ndarray | None = field(default=None, repr=False)

    def steps(self, num_shards: int, shard_index: int) -> Steps:
        size, drops_remainder = self.options.batch_size, self.options.drop_remainder
        return Steps(self.side.selection.count, size, num_shards, shard_index, drops_remainder)

    def bundles(self, may_batch_late: bool = False) -> Bundles:
        plan = self.plan.reading(self.source.description.layout.columns)
        return Bundles(plan, self.source, self.options.batch_size, may_batch_late)

    def text(self, steps: Steps) -> str:
        extent = f"{counted(steps.own_rows, 'row')} in {counted(len(steps), 'step')}"
        notes = [f"Batches of {steps.batch_size:,}: {extent}", *["shuffled"] * self.shuffles]
        notes += [f"shard {steps.shard_index} of {steps.num_shards}"] * (steps.num_shards > 1)
        return f"{', '.join(notes)}\n{self.plan!r}"

    def blocks(
        self, bundles: Bundles, steps: Steps, epoch: int, wanted: range
    ) -> Generator[Block, None, None]:
        """Convert several blocks at once, and yield them in order."""

        def convert(block: pa.Table) -> Iterable[Block]:
            size = len(block) if bundles.is_batched_late else min(len(block), bundles.batch_size)
            try:
                return [Block(len(block) // size, size, bundles.values(block))]
            except BatchTooLarge:
                # Lazily, so that only one part is in memory.
                half = len(block) // bundles.unit_rows // 2 * bundles.unit_rows
                return (one for part in (block[:half], block[half:]) for one in convert(part))

        tables = _cut(self._rows(bundles, steps, epoch, wanted), bundles, *steps.sizes(wanted))
        threads = min(MAX_CONVERTING_THREADS, pa.cpu_count())
        converted = prefetched_map(lambda one: convert(self.source.completed(one)), tables, threads)
        with self.side.data.naming_records(), closing(converted):
            for parts in converted:
                yield from parts

    def _rows(self, bundles: Bundles, steps: Steps, epoch: int, wanted: range) -> Batches:
        if not wanted:
            return
        order = self.side.selection.rows()
        if self.reader is None:
            yield from in_order(self.source, steps.own(order, wanted))
            return
        draws = Draws((self.options.seed, epoch))
        if self.sampling:
            order = self.sampling.drawn(order, draws.of("sampling"))
        order, bounds = in_windows(order, self.reader.windows(draws if self.shuffles else None))
        size = steps.batch_size * steps.num_shards
        for number, (first, last) in enumerate(pairwise(bounds)):
            if self.shuffles:
                draws.of("window", number).shuffle(order[first:last])
            if self.lengths is not None:
                own_draws = draws.of("buckets", number) if self.shuffles else None
                bucket(order[first + -first % size : last], self.lengths, size, own_draws)
        order, cuts = steps.own(order, wanted), [steps.own_before(one, wanted) for one in bounds]
        windows = (order[first:last] for first, last in pairwise(cuts))
        yield from self.reader.batches(windows, bundles.block_rows, bundles.block_bytes)


def peek_steps(wanted: range) -> int:
    """Return how many of an epoch's batches can be taken before it counts as one."""
    return min(EPOCH_BATCHES, len(wanted)) - 1


def _cut(
    batches: Batches, bundles: Bundles, full: int, last_sizes: list[int]
) -> Generator[pa.Table, None, None]:
    """Yield blocks of whole batches, bounded in rows and in bytes. A short batch stands alone."""
    unit, most = bundles.unit_rows, bundles.block_rows
    # The rows that blocks have yet to take. A block also ends where a peek does.
    left, peek = full * bundles.batch_size, peek_steps(range(full + len(last_sizes)))
    first_rows = peek * bundles.batch_size
    held: list[pa.RecordBatch] = []
    rows = size = 0

    def taken(count: int) -> Iterator[pa.Table]:
        nonlocal rows, size, first_rows
        table = pa.Table.from_batches(held)
        held[:], size, rows = (
            table[count:].to_batches(),
            size * (rows - count) // rows,
            rows - count,
        )
        done = 0
        while done < count:
            step = min(count - done, most, first_rows or most)
            yield table[done : done + step]
            done, first_rows = done + step, max(0, first_rows - step)

    with closing(batches):
        for batch in batches:
            held.append(batch)
            rows, size = rows + len(batch), size + byte_size(batch)
            is_enough = 2 * rows >= most or 4 * size >= bundles.block_bytes or rows >= left
            if is_enough and (count := min(left, rows - rows % unit)):
                left -= count
                yield from taken(count)
    rest = pa.Table.from_batches(held) if rows else None
    for first, last in pairwise(np.cumsum([0, *last_sizes]).tolist()):
        assert rest is not None
        yield from (rest[at : min(last, at + most)] for at in range(first, last, most))
