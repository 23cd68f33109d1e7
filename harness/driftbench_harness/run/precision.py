"""`--precision`: stop once the headline figures are known well enough."""

from collections.abc import Sequence

from ..contracts.sample import ScoredSample
from ..scoring.metrics import SampleIndex
from ..scoring.paired import Numbering, accuracy
from ..tasks.base import PlanConfig
from ..tasks.scores import measures

LEAST_ARTICLES = 50  # an interval from fewer can be narrow by luck, and a rule that waits for one would catch it
_LEAST_STEP = 5
_TRUSTED_SHARE = 0.85  # of the forecast number of articles, which is itself an estimate


class StoppingRule:
    """Decides when to look at the interval, from the samples alone, so that every command stops at the same article."""

    def __init__(self, points: float) -> None:
        self.next_look = LEAST_ARTICLES
        self.horizon = LEAST_ARTICLES  # articles that are worth starting
        self._margin = points / 100

    def is_met(self, articles: int, margin: float) -> bool:
        needed = articles * (margin / self._margin) ** 2
        self.next_look = articles + max(_LEAST_STEP, min(int(needed - articles) // 2, articles))
        self.horizon = max(self.next_look, int(_TRUSTED_SHARE * needed))
        return margin <= self._margin


class Precision:
    def __init__(self, points: float, samples: Sequence[ScoredSample], config: PlanConfig) -> None:
        """Watch `samples`, which grows as the run goes on."""
        self.rule = StoppingRule(points)
        self.was_reached = False
        self._samples = samples
        self._config = config

    def is_reached(self, articles: int) -> bool:
        self.was_reached = articles >= self.rule.next_look and self.rule.is_met(articles, self._widest_margin())
        return self.was_reached

    def _widest_margin(self) -> float:
        """Find the widest margin of the headline figures, or of all accuracies in a run that has none."""
        available, numbering = measures(SampleIndex(self._samples), self._config), Numbering()
        deciding = [measure for measure in available if measure.is_headline] or available
        figures = [accuracy([numbering.verdicts(part) for part in measure.parts]) for measure in deciding]
        return max((max(value - low, high - value) for value, low, high in figures), default=1)
