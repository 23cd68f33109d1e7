"""The paper's first task: accuracy on each setting and category, and the drop from the originals."""

from collections.abc import Iterator, Mapping

from driftbench_core.data.rows import CATEGORIES, LABELS, ORIGINALS, SETTINGS, Article, label_of

from ..conditions.base import Trial
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL, Outcome
from ..scoring.drift_degree import DEGREES, degrees
from ..scoring.metrics import OutcomeIndex, Slice, answered, tally
from .base import Measure, PlanConfig, Task


class Detection(Task):
    def trials(self, article: Article, stored: Mapping[str, Post]) -> Iterator[Trial]:
        drift = {row_id: degree for family in article.families for row_id, degree in degrees(family, stored).items()}
        for trial in super().trials(article, stored):
            if trial.row.id in drift:
                trial.context.facts["degree"] = drift[trial.row.id]
            yield trial

    @staticmethod
    def score(index: OutcomeIndex, config: PlanConfig) -> dict[str, Slice]:
        slices = {}
        for name, categories in (SETTINGS | {category: (category,) for category in CATEGORIES}).items():
            if all(index.verdicts(ORIGINAL, [category]) for category in categories):
                outcomes = index.verdicts(ORIGINAL, categories)
                pairs = [] if categories[0] in ORIGINALS.values() else index.with_original(outcomes)
                slices[name] = index.score(outcomes, pairs, one_class=name in CATEGORIES)
        verdicts = index.verdicts(ORIGINAL, CATEGORIES)
        for degree in DEGREES:
            if outcomes := [item for item in verdicts if item.found.get("degree") == degree]:
                slices[f"degree_{degree}"] = _degree(index, outcomes)
        return slices

    @staticmethod
    def measures(index: OutcomeIndex, config: PlanConfig) -> list[Measure]:
        """Without this task, only the settings that were run as the baseline of an attack."""
        names = SETTINGS if "detection" in config.tasks else config.attack.settings if config.attack else ()
        return [Measure(name, [index.verdicts(ORIGINAL, SETTINGS[name])]) for name in names]


def _degree(index: OutcomeIndex, outcomes: list[Outcome]) -> Slice:
    """A band may hold one class only, or mostly one, so each class's recall stands beside the accuracy."""
    result = Slice(counts=tally(outcomes))
    scored = answered(outcomes)
    parts = {f"{label}_recall": [item for item in scored if label_of(item.id) == label] for label in LABELS}
    result.figures = {
        name: index.accuracy(part).share() for name, part in ({"accuracy": scored} | parts).items() if part
    }
    index.add_probability_figures(result, scored)
    if pairs := index.with_original(scored):
        before, after = (index.accuracy(side) for side in zip(*pairs, strict=True))
        result.figures["accuracy_drop"] = (before - after).difference()
    return result
