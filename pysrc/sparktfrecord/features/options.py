"""The options that say how columns become tensors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparktfrecord.arguments import choice, count, names
from sparktfrecord.errors import ArgumentError

Names = str | Iterable[str] | None

RAGGED, LONGEST = "ragged", "longest"
INDEX, ONE_HOT, AS_STORED = "index", "one_hot", "none"


@dataclass
class PlanOptions:
    """`tfrecord_batches()` says what each means."""

    features: Names = None
    label: Names = None
    weight: str | None = None
    stack: bool = False
    label_encoding: str | None = None
    levels: Sequence[Any] | Mapping[Any, int] | None = None
    fill: Any = None
    shapes: Mapping[str, Sequence[int | None]] | None = None
    pad: Any = RAGGED
    pad_value: Any = None
    bucket_by: str | None = None
    vectors: str | None = None

    def __post_init__(self) -> None:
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


def for_feature(setting: Any, name: str) -> Any:
    """Read an option that is given once for all features, or by feature name."""
    return setting.get(name) if isinstance(setting, Mapping) else setting
