"""The exact sign-flip test over articles, for a paired difference in a mean of accuracies."""

import sys
from collections.abc import Sequence
from math import lcm

import numpy as np
from numpy.typing import NDArray

_MOST_SUMS, _MOST_STEPS = 2**22, 2e8  # bound the memory and the time of one test
_LEAST_WEIGHT = 25  # a rounded weight is then within 2% of the true one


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
