"""What the batch job needs of an input format: chunks of records that load in any part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

# The model's columns and the key columns of some records.
Loaded = tuple[pa.RecordBatch, pa.RecordBatch]
# Takes a record's source, its position from 1, and why it failed.
Reject = Callable[[str, int, str], None]
# Gives the source and position of a chunk's record.
Locate = Callable[[int], tuple[str, int]]


@dataclass(frozen=True)
class Chunk:
    records: int
    place: Locate
    # Loads the records from `first` to `last`, or raises if any of them is bad.
    load: Callable[[int, int], Loaded]


def in_one_file(source: str, positions: Sequence[int]) -> Locate:
    return lambda index: (source, positions[index])


class Reader(ABC):
    # The columns that the model's inputs are bound to, and those carried to the results.
    schema: pa.Schema
    keys: pa.Schema

    @abstractmethod
    def tasks(self, workers: int, task_bytes: int) -> list[list[Any]]: ...

    @abstractmethod
    def chunks(self, task: list[Any], columns: list[str], reject: Reject) -> Iterator[Chunk]: ...
