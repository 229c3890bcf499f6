"""Exact summaries of numbers, which plans and statistics share."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Moments:
    """The moments of one series of numbers, or as arrays those of each column of a matrix."""

    count: Any = 0
    mean: Any = 0.0
    # About the mean, so that no digits are lost to a large offset.
    squares: Any = 0.0

    @staticmethod
    def of(numbers: np.ndarray) -> "Moments":
        """A series must be finite. In a matrix, values that are not finite are left out."""
        if not len(numbers):
            return Moments()
        with np.errstate(over="ignore", invalid="ignore"):
            if numbers.ndim == 1:
                mean = float(numbers.mean())
                return Moments(len(numbers), mean, float(np.square(numbers - mean).sum()))
            count = (is_finite := np.isfinite(numbers)).sum(0)
            means = numbers.sum(0, where=is_finite) / np.maximum(count, 1)
            return Moments(count, means, np.square(numbers - means).sum(0, where=is_finite))

    def add(self, other: "Moments") -> None:
        total = self.count + other.count
        with np.errstate(over="ignore", invalid="ignore"):
            share, shift = other.count / (total + (total == 0)), other.mean - self.mean
            self.squares = self.squares + other.squares + shift * (shift * self.count * share)
            self.count, self.mean = total, self.mean + shift * share


def runs_in(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values of a sorted array, and how often each comes."""
    is_first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    return ordered[starts], np.diff(starts, append=len(ordered))
