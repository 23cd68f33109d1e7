"""The paired difference in a mean of accuracies, with its exact sign-flip test over articles."""

import sys
from collections.abc import Sequence
from math import lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..contracts.sample import Outcome
from .intervals import Figure, mean
from .metrics import OutcomeIndex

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


Parts = Sequence[Sequence[Outcome]]


def difference(name: str, first: Parts, second: Parts, index: OutcomeIndex) -> Difference:
    """Both sides have the same posts in each part."""
    before, after = (mean([index.accuracy(part) for part in side]) for side in (first, second))
    right_before, right_after = (
        np.transpose([index.clusters(part).sums([item.correct for item in part]) for part in side])
        for side in (first, second)
    )
    sizes = [len(part) for part in first]
    p = p_value((right_after - right_before).astype(np.int64), sizes)
    return Difference(name, sum(sizes), before.share(), after.share(), (after - before).difference(), p)


def p_value(gains: NDArray[np.int64], sizes: Sequence[int]) -> float:
    """Two-sided. `gains[article, part]` is how many more of its posts B got right, of the part's `sizes[part]`.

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
    """Whole numbers in proportion to 1 / size.

    Large parts of unequal size have no small common multiple, so their weights are rounded. The rounding does not
    depend on any sign, which keeps the test exact for the weights that it uses.
    """
    spread = float((np.abs(gains) / sizes).sum())
    affordable = min(_MOST_SUMS, _MOST_STEPS / len(gains)) / spread
    scale = min(lcm(*sizes), max(affordable, _LEAST_WEIGHT * max(sizes)))
    return np.array([round(scale / size) for size in sizes])
