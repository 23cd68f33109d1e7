"""How well the probability that a post is fake ranks the posts, and how well it is calibrated."""

import numpy as np
from numpy.typing import NDArray

from .intervals import Clusters, Estimate, Figure, mean

BINS = 10

Floats = NDArray[np.float64]


def auroc(chance: Floats, is_fake: NDArray[np.bool_], rows: Clusters) -> Estimate:
    """Estimate the share of real and fake pairs in which the fake post has the higher probability. Ties count half.

    Its variance is DeLong's, with the placements summed by article as Obuchowski (1997) does.
    """
    placement = np.where(is_fake, _share_below(chance, chance[~is_fake]), 1 - _share_below(chance, chance[is_fake]))
    fakes, reals = (rows.ratio(np.where(side, placement, 0), side) for side in (is_fake, ~is_fake))
    return Estimate(fakes.value, fakes.influence + reals.influence, mean([fakes, reals]).articles)


def probability_figures(chance: Floats, is_fake: NDArray[np.bool_], rows: Clusters) -> dict[str, Figure]:
    """Compute AUROC, the Brier score, and the calibration error over ten bins of equal width."""
    gap, bins = chance - is_fake, bins_of(chance)
    signs = np.sign(np.bincount(bins, gap, BINS))[bins]
    figures = {"brier": rows.ratio(np.square(gap)).share(), "calibration_error": rows.ratio(signs * gap).share()}
    # Noise alone gives a calibration error above zero, so its interval holds only as a rough guide.
    return figures | ({"auroc": auroc(chance, is_fake, rows).share()} if 0 < is_fake.sum() < len(is_fake) else {})


def bins_of(chance: Floats) -> NDArray[np.intp]:
    """Find each probability's bin. One on an edge falls into the lower, as in scikit-learn."""
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], chance)


def _share_below(values: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(others))
