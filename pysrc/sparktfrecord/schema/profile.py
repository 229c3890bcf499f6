"""What was seen of a feature's values: enough to give shapes and levels with no scan."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from sparktfrecord.limits import MAX_FACTOR_LEVELS
from sparktfrecord.schema.layout import Layout

# The least and the greatest length seen, or None before any.
Extent = tuple[int, int] | None


def extent_of(lengths: np.ndarray) -> Extent:
    return (int(lengths.min()), int(lengths.max())) if len(lengths) else None


def widest(left: Extent, right: Extent) -> Extent:
    if left is None or right is None:
        return left or right
    return min(left[0], right[0]), max(left[1], right[1])


@dataclass
class Profile:
    present: int = 0
    # One extent for each level of arrays, outermost first.
    extents: list[Extent] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    vector_size: Extent = None

    @property
    def shape(self) -> list[int | None]:
        """Return the length at each level of arrays, with None where the length varies."""
        return [extent[0] if extent and extent[0] == extent[1] else None for extent in self.extents]

    def add(self, other: "Profile") -> None:
        self.present += other.present
        self.extents += [None] * (len(other.extents) - len(self.extents))
        for level, extent in enumerate(other.extents):
            self.extents[level] = widest(self.extents[level], extent)
        self.vector_size = widest(self.vector_size, other.vector_size)
        if other.levels and other.levels != self.levels:
            self.levels = list(dict.fromkeys(self.levels + other.levels))[:MAX_FACTOR_LEVELS]


def merge_profiles(parts: Iterable[dict[str, Profile]]) -> dict[str, Profile]:
    merged: dict[str, Profile] = {}
    for part in parts:
        for name, profile in part.items():
            merged.setdefault(name, Profile()).add(profile)
    return merged


@dataclass(frozen=True)
class Description:
    """A data set's columns, and a profile of each feature over `records` records."""

    layout: Layout
    profiles: dict[str, Profile]
    records: int

    def profile(self, name: str) -> Profile:
        return self.profiles.get(name) or Profile()

    def is_complete(self, name: str) -> bool:
        """Whether every record has the feature."""
        return self.profile(name).present == self.records

    def with_counts(self, records: int, present: Callable[[str], int]) -> "Description":
        profiles = {
            name: replace(one, present=present(name)) for name, one in self.profiles.items()
        }
        return Description(self.layout, profiles, records)
