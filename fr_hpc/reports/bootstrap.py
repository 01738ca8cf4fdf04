"""Intervals by resampling records, since the claims of one answer are not independent."""

import random

import msgspec
import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
MAX_GROUPS = 5000
SEED = 0

Floats = NDArray[np.float64]


class Figure(msgspec.Struct, frozen=True):
    """A measure, its 95% interval and its denominator. None where the labels can't give it."""

    value: float | None
    low: float | None
    high: float | None
    n: int

    @classmethod
    def of(cls, values: Floats, n: float, trials: float | None, least: float = 0) -> "Figure":
        """`values` holds the measure on the records as they are, then on each resample.

        It lies between `least` and 1, and rests on so many independent `trials`. Those are None
        for a measure that has no bounds.
        """
        resampled = values[1:][np.isfinite(values[1:])]
        if not (np.isfinite(values[0]) and len(resampled)):
            return cls(None, None, None, int(n))
        low, high = np.percentile(resampled, [2.5, 97.5])
        if trials and np.isclose(low, high):
            # Every resample agrees, which is no proof. By Clopper and Pearson's exact bound,
            # this share of all trials could still go otherwise.
            margin = 1 - 0.025 ** (1 / trials)
            low, high = max(least, low - margin), min(1, high + margin)
        return cls(
            float(values[0]), float(min(low, values[0])), float(max(high, values[0])), int(n)
        )

    def __str__(self) -> str:
        if self.value is None:
            return "n/a"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class Tally:
    """Sums for each record, kept so that they can be resampled.

    Past MAX_GROUPS records, each joins a group at random, and the groups are resampled. The sums
    vary just as much that way, and memory stays the same for a run of any size.
    """

    def __init__(self, width: int) -> None:
        self.records = 0
        self._sums = np.zeros((MAX_GROUPS, width))
        self._random = random.Random(SEED)

    def add(self, sums: Floats) -> int:
        """Returns the record's group."""
        group = self.records if self.records < MAX_GROUPS else self._random.randrange(MAX_GROUPS)
        self._sums[group] += sums
        self.records += 1
        return group

    def resample(self) -> tuple[Floats, Floats]:
        """How often each group is drawn, and the totals: first as they are, then by resample."""
        draws = draws_of(max(1, min(self.records, MAX_GROUPS)))
        return draws, draws @ self._sums[: draws.shape[1]]


def draws_of(groups: int) -> Floats:
    """How often each group is drawn: once each in the first row, then in each resample."""
    draws = np.ones((1 + RESAMPLES, groups))
    generator = np.random.default_rng(SEED)
    for row in draws[1:]:
        row[:] = np.bincount(generator.integers(groups, size=groups), minlength=groups)
    return draws


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where `whole` is 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return part / whole


def share(part: Floats, whole: Floats, records: int, least: float = 0) -> Figure:
    return Figure.of(ratio(part, whole), whole[0], min(whole[0], records), least)
