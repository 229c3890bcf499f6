"""Dividing shards among tasks."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from sparktfrecord.storage.listing import Shard
from sparktfrecord.storage.locations import Location
from sparktfrecord.storage.runs import Stretch

Item = TypeVar("Item")

# What opening a file costs, as the bytes that could be read in that time.
_LOCAL_OPEN_BYTES, _REMOTE_OPEN_BYTES = 1 << 16, 1 << 20
_MIN_TASK_BYTES = 8 << 20


def stretches_of(shard: Shard) -> list[Stretch]:
    """Cut a shard at each known record boundary."""
    bounds = [(0, 0), *(() if shard.loss else shard.splits), (shard.size, shard.records or 0)]
    return [
        Stretch(
            shard.location,
            start,
            end,
            first,
            shard.partition,
            shard.records and last - first,
            shard.version,
            shard.loss,
        )
        for (start, first), (end, last) in pairwise(bounds)
    ]


def divide(
    items: Sequence[Item],
    extent_of: Callable[[Item], tuple[Location, int]],
    workers: int,
    max_task_bytes: int,
) -> list[list[Item]]:
    """Group items, in order, into even tasks: a multiple of `workers`, given enough work.

    `extent_of` gives an item's file and its size there.
    """
    costs = [
        size + (_LOCAL_OPEN_BYTES if file.is_local else _REMOTE_OPEN_BYTES)
        for file, size in map(extent_of, items)
    ]
    total = sum(costs)
    rounds = -(-total // (workers * max_task_bytes))
    count = max(1, min(workers * rounds, total // _MIN_TASK_BYTES))
    tasks: list[list[Item]] = [[] for _ in range(count)]
    done = 0
    for item, cost in zip(items, costs, strict=True):
        tasks[(2 * done + cost) * count // (2 * total)].append(item)
        done += cost
    return [task for task in tasks if task]


def divide_shards(
    shards: Sequence[Shard], workers: int, max_task_bytes: int
) -> list[list[Stretch]]:
    stretches = [stretch for shard in shards for stretch in stretches_of(shard)]
    return divide(
        stretches, lambda one: (one.location, one.end - one.start), workers, max_task_bytes
    )
