"""The paired difference in a mean of accuracies, with its exact sign-flip test over articles."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from math import lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..contracts.sample import ScoredSample
from .intervals import Clusters, Estimate, Figure, mean

LEVEL = 0.05
_MOST_SUMS, _MOST_STEPS = 2**22, 2e8  # bound the memory and the time of one test
_LEAST_WEIGHT = 25  # a rounded weight is then within 2% of the true one


class Difference(NamedTuple):
    name: str
    posts: int
    first: Figure
    second: Figure
    gain: Figure  # the second's accuracy minus the first's
    p_value: float


class Verdicts(NamedTuple):
    """The verdicts on some posts, as arrays. Each post is there at most once."""

    posts: NDArray[np.intp]
    articles: NDArray[np.intp]
    right: NDArray[np.bool_]
    unanswered: NDArray[np.bool_]  # these are not right

    def at(self, places: NDArray[np.intp]) -> Verdicts:
        return Verdicts(self.posts[places], self.articles[places], self.right[places], self.unanswered[places])

    def at_best(self) -> Verdicts:
        return self._replace(right=self.right | self.unanswered)

    @classmethod
    def joined(cls, parts: Iterable[Verdicts]) -> Verdicts:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Numbering:
    """Gives a row, or an article, the same number in every run."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[bool, str], int] = defaultdict(count().__next__)

    def verdicts(self, samples: Sequence[ScoredSample]) -> Verdicts:
        posts = np.array([self._numbers[False, sample.id] for sample in samples], np.intp)
        articles = np.array([self._numbers[True, sample.article_id] for sample in samples], np.intp)
        right = np.array([sample.correct for sample in samples], bool)
        return Verdicts(posts, articles, right, np.array([sample.status == "failed" for sample in samples], bool))


def shared(first: Verdicts, second: Verdicts) -> tuple[Verdicts, Verdicts]:
    """Reduce both sides to the posts that they share, in one order."""
    _, ours, theirs = np.intersect1d(first.posts, second.posts, assume_unique=True, return_indices=True)
    return first.at(ours), second.at(theirs)


def accuracy(parts: Sequence[Verdicts]) -> Figure:
    """Estimate the mean over the parts. Its interval holds whatever the unanswered posts turn out to be."""
    return _estimate(parts).share().widened(_estimate(_at_best(parts)).share())


def difference(name: str, parts: Sequence[tuple[Verdicts, Verdicts]]) -> Difference:
    """Test two sides, each part as `shared` gives it. Unanswered posts count against finding a difference."""
    first, second = zip(*parts, strict=True)
    gain = _gain(first, second)
    lowest, highest = _gain(_at_best(first), second), _gain(first, _at_best(second))
    if lowest.value > 0:
        p = _sign_flip_test(_at_best(first), second)
    else:
        p = _sign_flip_test(first, _at_best(second)) if highest.value < 0 else 1.0
    posts = sum(len(part.posts) for part in first)
    return Difference(name, posts, accuracy(first), accuracy(second), gain.widened(lowest, highest), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down correction, which bounds the chance of any false finding among all the tests."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return list(map(float, corrected))


def _at_best(parts: Sequence[Verdicts]) -> list[Verdicts]:
    return [part.at_best() for part in parts]


def _estimate(parts: Sequence[Verdicts]) -> Estimate:
    return mean([rows.ratio(part.right) for rows, part in zip(_clusters(parts), parts, strict=True)])


def _gain(first: Sequence[Verdicts], second: Sequence[Verdicts]) -> Figure:
    return (_estimate(second) - _estimate(first)).difference()


def _sign_flip_test(first: Sequence[Verdicts], second: Sequence[Verdicts]) -> float:
    parts = zip(_clusters(first), first, second, strict=True)
    gains = np.transpose([rows.sums(after.right) - rows.sums(before.right) for rows, before, after in parts])
    return p_value(gains.astype(np.int64), [len(part.posts) for part in first])


def _clusters(parts: Sequence[Verdicts]) -> list[Clusters]:
    articles = np.unique(np.concatenate([part.articles for part in parts]))
    return [Clusters(np.searchsorted(articles, part.articles), len(articles)) for part in parts]


def p_value(gains: NDArray[np.int64], sizes: Sequence[int]) -> float:
    """Compute the two-sided p-value of an exact sign-flip test.

    `gains[article, part]` is how many more posts the second system got right, of the part's `sizes[part]`.
    If the systems are alike, each article's difference is as likely to have the other sign. All 2^articles sign
    patterns are counted by convolution, so there is no sampling noise and no smallest value.
    """
    gains = gains[gains.any(axis=1)]
    if not len(gains):
        return 1.0
    differences = gains @ _weights(gains, sizes)
    # A pattern is as extreme as the observed one if the articles on one side add up to no more than this.
    lesser = int(min(differences[differences > 0].sum(), -differences[differences < 0].sum()))
    chances = np.zeros(lesser + 1)
    chances[0], reach = 1, 1
    for step in np.sort(np.abs(differences[differences != 0])).tolist():
        reach = min(reach + step, len(chances))
        chances[:reach] *= 0.5
        if step < reach:
            chances[step:reach] += chances[: reach - step]
    return float(np.clip(2 * chances.sum(), sys.float_info.min, 1))


def _weights(gains: NDArray[np.int64], sizes: Sequence[int]) -> NDArray[np.int64]:
    """Find integers in proportion to 1 / size.

    Large parts of unequal size have no small common multiple, so their weights are rounded. The rounding does not
    depend on any sign, which keeps the test exact for the weights that it uses.
    """
    spread = float((np.abs(gains) / sizes).sum())
    affordable = min(_MOST_SUMS, _MOST_STEPS / len(gains)) / spread
    scale = min(lcm(*sizes), max(affordable, _LEAST_WEIGHT * max(sizes)))
    return np.array([round(scale / size) for size in sizes])
