"""The paper's first task: accuracy on each setting and category, and the drop from the originals."""

from collections.abc import Iterator, Mapping

from driftbench_core.data.rows import CATEGORIES, LABELS, ORIGINALS, SETTINGS, Article, label_of

from ..conditions.base import Trial
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL, Outcome
from ..scoring.drift_degree import DEGREES, degrees
from ..scoring.intervals import mean
from ..scoring.metrics import OutcomeIndex, Slice, tally
from .base import Measure, PlanConfig, Task


class Detection(Task):
    def trials(self, article: Article, stored: Mapping[str, Post]) -> Iterator[Trial]:
        drift = {
            row_id: degree for family in article.variant_sets for row_id, degree in degrees(family, stored).items()
        }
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
    """Score one band of drift. The mix of classes changes with the band, so the accuracy weighs them equally."""
    result = Slice(counts=tally(outcomes))
    recalls, drops = [], []
    for label in LABELS:
        if of_class := [outcome for outcome in outcomes if label_of(outcome.id) == label]:
            recalls.append(index.accuracy(of_class))
            result.figures[f"{label}_recall"] = recalls[-1].share()
        if pairs := index.with_original(of_class):
            before, after = (index.accuracy(side) for side in zip(*pairs, strict=True))
            drops.append(before - after)
            result.figures[f"{label}_recall_drop"] = drops[-1].difference()
    if len(recalls) == len(LABELS):
        result.figures["accuracy"] = mean(recalls).share()
        index.add_probability_figures(result, outcomes)
        for name in ("brier", "calibration_error"):  # these follow the mix of classes, and AUROC does not
            result.figures.pop(name, None)
    if len(drops) == len(LABELS):
        result.figures["accuracy_drop"] = mean(drops).difference()
    return result
