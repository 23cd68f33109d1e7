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

    def widened(self, *others: Figure) -> Figure:
        """Widen the interval to cover those of the others."""
        figures = (self, *others)
        return Figure(self.value, min(figure.low for figure in figures), max(figure.high for figure in figures))


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: NDArray[np.float64]  # by article
    articles: float  # Kish's effective number, which is lower where a few articles hold most rows

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.influence - other.influence, min(self.articles, other.articles))

    @property
    def variance(self) -> float:
        return float(np.square(self.influence).sum()) * self.articles / max(self.articles - 1, 1)

    def share(self, minimum: float = 0, maximum: float = 1) -> Figure:
        """Give Agresti and Coull's interval over articles, for a value between `minimum` and `maximum`.

        About two articles are added at each end of the scale. They stand for the rare article that the sample
        missed, so a variance at or near zero cannot collapse the interval. They also draw it towards the
        middle of the scale, so it is widened to the plain normal interval wherever that reaches further.
        """
        if not self.articles:
            return Figure(self.value, minimum, maximum)
        n, added = self.articles, Z**2 / 2
        centre = (n * self.value + added * (minimum + maximum)) / (n + 2 * added)
        squares = n**2 * self.variance + n * (self.value - centre) ** 2
        squares += added * ((minimum - centre) ** 2 + (maximum - centre) ** 2)
        half = Z * sqrt(squares) / (n + 2 * added)
        plain = Z * sqrt(self.variance)
        low, high = min(centre - half, self.value - plain), max(centre + half, self.value + plain)
        return Figure(self.value, float(min(max(low, minimum), self.value)), float(max(min(high, maximum), self.value)))

    def difference(self) -> Figure:
        """Give the same interval for a difference of two shares."""
        return self.share(-1, 1)


def mean(estimates: list[Estimate]) -> Estimate:
    return Estimate(
        sum(item.value for item in estimates) / len(estimates),
        np.mean([item.influence for item in estimates], axis=0),
        min(item.articles for item in estimates),
    )


class Clusters:
    """The article of each of some rows, as numbers below `count`."""

    def __init__(self, articles: list[int] | NDArray[np.intp], count: int) -> None:
        self._articles = np.array(articles, dtype=np.intp)
        self._count = count

    def sums(self, values: Any = None) -> NDArray[np.float64]:
        """Add up the rows' values for each article. With no values, count its rows."""
        return np.bincount(self._articles, values, self._count).astype(np.float64)

    def ratio(self, top: Any, bottom: Any = None) -> Estimate:
        """Estimate sum(top) / sum(bottom), or the mean of `top`. With no divisor it is 0, as in scikit-learn."""
        tops, bottoms = self.sums(top), self.sums(bottom)
        if not (total := float(bottoms.sum())):
            return Estimate(0.0, np.zeros(self._count), 0)
        value = float(tops.sum()) / total
        return Estimate(value, (tops - value * bottoms) / total, total**2 / float(np.square(bottoms).sum()))
