"""The options that the three batch functions share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sparktfrecord.arguments import choice, count, names, quoted
from sparktfrecord.errors import ArgumentError

Names = str | Iterable[str] | None

RAGGED, LONGEST = "ragged", "longest"
INDEX, ONE_HOT, AS_STORED = "index", "one_hot", "none"


@dataclass
class Options:
    """`tfrecord_batches()` says what each means."""

    batch_size: int = 32
    features: Names = None
    label: Names = None
    shuffle: bool | None = None
    seed: int | None = None
    weight: str | None = None
    stack: bool = False
    label_encoding: str | None = None
    levels: Sequence[Any] | None = None
    fill: Any = None
    shapes: Mapping[str, Sequence[int | None]] | None = None
    pad: Any = RAGGED
    pad_value: Any = None
    bucket_by: str | None = None
    vectors: str | None = None
    validation_split: float | None = None
    num_shards: int = 1
    shard_index: int = 0
    drop_remainder: bool = False
    shuffle_bytes: int = 128 << 20

    def __post_init__(self) -> None:
        self.batch_size = count("batch_size", self.batch_size)
        self.shuffle_bytes = count("shuffle_bytes", self.shuffle_bytes)
        self.num_shards = count("num_shards", self.num_shards)
        self.shard_index = count("shard_index", self.shard_index, minimum=0)
        if self.shard_index >= self.num_shards:
            raise ArgumentError(
                f"`shard_index` counts from 0, so it must be below {self.num_shards}."
            )
        if self.seed is not None:
            self.seed = count("seed", self.seed, minimum=0)
        if self.validation_split is not None and not 0 < self.validation_split < 1:
            raise ArgumentError("`validation_split` must lie between 0 and 1.")
        if self.label_encoding is not None:
            encodings = (INDEX, ONE_HOT, AS_STORED)
            self.label_encoding = choice("label_encoding", self.label_encoding, encodings)
        if self.vectors is not None:
            self.vectors = choice("vectors", self.vectors, ("dense", "sparse"))
        self.labels = names("label", self.label)
        if self.weight is not None and not self.labels:
            raise ArgumentError("`weight` needs a `label`.")
        if self.levels is not None and len(self.labels) != 1:
            raise ArgumentError("`levels` needs exactly one `label`.")

    def shape_of(self, name: str) -> tuple[int | None, ...] | None:
        if (given := (self.shapes or {}).get(name)) is None:
            return None
        first, *rest = list(given) if isinstance(given, Iterable) else [given]
        argument = f'shapes["{name}"], after its first size,'
        inner = [count(argument, size) for size in rest]
        return (None if first in (None, -1) else count(argument, first), *inner)

    def pad_of(self, name: str) -> str | int:
        pad = for_feature(self.pad, name) or RAGGED
        return choice("pad", pad, (RAGGED, LONGEST)) if isinstance(pad, str) else count("pad", pad)


def options_of(given: Mapping[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in given if name not in known]:
        raise ArgumentError(f"{quoted(unknown)} is not an option. Use {quoted(known, 30)}.")
    return Options(**given)


def for_feature(setting: Any, name: str) -> Any:
    """Read an option that is given once for all features, or by feature name."""
    return setting.get(name) if isinstance(setting, Mapping) else setting
