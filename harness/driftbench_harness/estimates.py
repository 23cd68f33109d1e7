"""Ratios with 95% intervals that allow for rows of one article being correlated.

Every figure is a ratio of sums, or a sum of such ratios. Each carries its first-order influence per article
(the cluster-robust "sandwich" estimate), so paired differences and means get their intervals by arithmetic.
Nothing is resampled: anyone who verifies a submission gets the same digits.
"""

from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Z = NormalDist().inv_cdf(0.975)


class Figure(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: NDArray[np.float64]  # by article
    weight: NDArray[np.float64]  # each article's share of the rows behind the value

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence, (self.weight + other.weight) / 2)

    @property
    def articles(self) -> int:
        return int(np.count_nonzero(self.weight))

    @property
    def variance(self) -> float:
        return float(np.square(self.influence).sum()) * self.articles / max(self.articles - 1, 1)

    def share(self, least: float = 0, most: float = 1) -> Figure:
        """Wilson's interval at the effective sample size, for a value between `least` and `most`."""
        span = most - least
        p, variance = (self.value - least) / span, self.variance / span**2
        if not self.articles:
            return Figure(self.value, least, most)
        # Where all articles agree there is no spread to measure, so each counts as one observation.
        n = p * (1 - p) / variance if variance > 1e-18 else self.articles
        centre = (p + Z**2 / (2 * n)) / (1 + Z**2 / n)
        half = Z * sqrt(max(p * (1 - p), 0) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
        low, high = (least + span * bound for bound in (max(centre - half, 0), min(centre + half, 1)))
        return Figure(self.value, min(low, self.value), max(high, self.value))

    def difference(self) -> Figure:
        """A normal interval, but no narrower than Wilson's for a change that no article showed."""
        half = max(Z * sqrt(self.variance), Z**2 / (self.articles + Z**2))
        return Figure(self.value, max(self.value - half, -1), min(self.value + half, 1))


def mean(estimates: list[Estimate]) -> Estimate:
    return Estimate(
        sum(item.value for item in estimates) / len(estimates),
        np.mean([item.influence for item in estimates], axis=0),
        np.mean([item.weight for item in estimates], axis=0),
    )


class Clusters:
    """The article of each of some rows, as numbers below `count`."""

    def __init__(self, articles: list[int], count: int) -> None:
        self._articles = np.array(articles, dtype=np.intp)
        self._count = count

    def ratio(self, top: Any, bottom: Any = None) -> Estimate:
        """sum(top) / sum(bottom), or the mean of `top`. With nothing to divide by it is 0, as in scikit-learn."""
        tops, bottoms = (
            np.bincount(self._articles, values, self._count).astype(np.float64) for values in (top, bottom)
        )
        total = float(bottoms.sum()) or 1.0
        value = float(tops.sum()) / total
        return Estimate(value, (tops - value * bottoms) / total, bottoms / total)
