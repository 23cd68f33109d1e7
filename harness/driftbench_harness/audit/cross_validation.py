"""Score each row with a probe that has seen neither its article nor its image."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..scoring.folds import FOLDS, Fold
from ..scoring.intervals import Clusters, Figure, mean
from .probes import Probe
from .traits import Traits

CHANCE = 0.5
TOLERANCE = 0.05  # a probe this near to chance starts no filtering, and fails no check

Margins = NDArray[np.float64]  # for each row: above 0 for fake, below for real, and further out the surer
Standing = Literal["above", "below", "at"]


class CrossValidation:
    def __init__(self, rows: Sequence[Traits], folds: Sequence[Fold]) -> None:
        self.rows = rows
        self.is_fake = np.array([row.label == "fake" for row in rows])
        names, articles = np.unique([row.article for row in rows], return_inverse=True)
        self._clusters = Clusters(list(articles), len(names))
        sides = ([np.flatnonzero([row.id in ids for row in rows]) for ids in (f.training, f.held_out)] for f in folds)
        self._places = [(train, test) for train, test in sides if len(test)]
        has_both_labels = all(len(set(self.is_fake[train])) == 2 for train, _ in self._places)
        self.is_possible = len(names) >= FOLDS and has_both_labels

    def margins(self, probe: Probe, matrix: Any) -> Margins:
        found = np.zeros(len(self.rows))
        for train, test in self._places:
            model = probe.classifier().fit(matrix[train], self.is_fake[train])
            if hasattr(model, "decision_function"):
                found[test] = model.decision_function(matrix[test])
            else:
                found[test] = model.predict_proba(matrix[test])[:, 1] - CHANCE
        # Where a probe has nothing to go by, rounding errors would decide, and differently on each machine.
        return found.round(9)

    def towards_truth(self, margins: Margins) -> Margins:
        """Above 0 where the probe is right."""
        return np.where(self.is_fake, margins, -margins)

    def accuracy(self, margins: Margins) -> Figure:
        """Balanced: the mean of the two recalls."""
        right = (margins > 0) == self.is_fake
        return mean([self._clusters.ratio(right & side, side) for side in (~self.is_fake, self.is_fake)]).share()


def standing(accuracy: Figure) -> Standing:
    """Where the whole interval lies, against chance."""
    if accuracy.low > CHANCE:
        return "above"
    return "below" if accuracy.high < CHANCE else "at"
