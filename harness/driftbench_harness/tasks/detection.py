"""The paper's first task: accuracy on each setting and category, and the drop from the originals."""

from collections.abc import Iterator, Mapping

from driftbench_core.data.rows import CATEGORIES, LABELS, ORIGINALS, SETTINGS, Article, label_of

from ..conditions.base import PlannedPost
from ..contracts.post import Post
from ..contracts.sample import ORIGINAL, ScoredSample
from ..scoring.drift_degree import DEGREES, degrees
from ..scoring.intervals import mean
from ..scoring.metrics import GroupScores, SampleIndex, tally
from .base import Measure, PlanConfig, Task


class Detection(Task):
    def posts(self, article: Article, stored: Mapping[str, Post]) -> Iterator[PlannedPost]:
        drift = {
            row_id: degree
            for variant_set in article.variant_sets
            for row_id, degree in degrees(variant_set, stored).items()
        }
        for planned in super().posts(article, stored):
            if planned.row.id in drift:
                planned.context.facts["degree"] = drift[planned.row.id]
            yield planned

    @staticmethod
    def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
        by_group = {}
        for name, categories in (SETTINGS | {category: (category,) for category in CATEGORIES}).items():
            if all(index.verdicts(ORIGINAL, [category]) for category in categories):
                samples = index.verdicts(ORIGINAL, categories)
                pairs = [] if categories[0] in ORIGINALS.values() else index.with_original(samples)
                by_group[name] = index.score(samples, pairs, one_class=name in CATEGORIES)
        verdicts = index.verdicts(ORIGINAL, CATEGORIES)
        for degree in DEGREES:
            if samples := [item for item in verdicts if item.facts.get("degree") == degree]:
                by_group[f"degree_{degree}"] = _degree(index, samples)
        return by_group

    @staticmethod
    def measures(index: SampleIndex, config: PlanConfig) -> list[Measure]:
        """List each setting's accuracy. A run without this task has only those that it attacked."""
        names = SETTINGS if "detection" in config.tasks else config.attack.settings if config.attack else ()
        return [Measure(name, [index.verdicts(ORIGINAL, SETTINGS[name])]) for name in names]


def _degree(index: SampleIndex, samples: list[ScoredSample]) -> GroupScores:
    """Score one band of drift. The mix of classes changes with the band, so the accuracy weighs them equally."""
    result = GroupScores(counts=tally(samples))
    recalls, drops = [], []
    for label in LABELS:
        if of_class := [sample for sample in samples if label_of(sample.id) == label]:
            recalls.append(index.accuracy(of_class))
            result.figures[f"{label}_recall"] = recalls[-1].share()
        if pairs := index.with_original(of_class):
            before, after = (index.accuracy(side) for side in zip(*pairs, strict=True))
            drops.append(before - after)
            result.figures[f"{label}_recall_drop"] = drops[-1].difference()
    if len(recalls) == len(LABELS):
        result.figures["accuracy"] = mean(recalls).share()
        index.add_probability_figures(result, samples)
        for name in ("brier", "calibration_error"):  # these follow the mix of classes, and AUROC does not
            result.figures.pop(name, None)
    if len(drops) == len(LABELS):
        result.figures["accuracy_drop"] = mean(drops).difference()
    return result
