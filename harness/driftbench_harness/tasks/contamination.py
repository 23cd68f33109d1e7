"""The paper's second task: the same posts again, with false evidence planted."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import SETTINGS, Article, category_of
from driftbench_core.errors import DriftBenchError

from ..conditions.base import Context, PlannedPost
from ..conditions.contamination import Attack, attack_of, condition_at
from ..contracts.post import Post
from ..contracts.sample import ScoredSample
from ..options import PlanOptions
from ..scoring.metrics import GroupScores, SampleIndex
from .base import AS_STORED, Measure, PlanConfig, Task

DRIFT_SCORE = "Drift score"


class Contamination(Task):
    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        super().__init__(dataset, options)
        attack = attack_of(options) or Attack()
        attack = attack.model_copy(update={"settings": tuple(dataset.choose_settings(attack.settings))})
        categories = {category for name in attack.settings for category in SETTINGS[name]}
        self.ids = {row_id for row_id in self.ids if category_of(row_id) in categories}
        self.config = {"attack": attack}
        self.conditions = {condition: condition.info() for condition in attack.conditions()}
        self._least_dose = attack.headline_dose

        needed = max(attack.doses)
        stored = min(dataset.manifest.poison.get(category, 0) for category in categories)
        poison = dataset.column("poison", categories)
        short = {dose: sum(len(poison[row_id]) < dose for row_id in self.ids) for dose in attack.doses}
        if needed > stored or short[needed] == len(self.ids):
            raise DriftBenchError(
                f"Contamination at dose {needed} needs that many planted texts per row, and "
                f"{dataset.manifest.name} has too few. Add them with:\n"
                f"  driftbench build poison --dataset {shlex.quote(dataset.location)} --text-model MODEL "
                f"--settings {','.join(attack.settings)} --count {needed}{'' if dataset.is_local else ' --out DIR'}"
            )
        for dose, count in short.items():
            if count:
                self.notes.append(f"{count:,} rows have too few planted texts for dose {dose}, and are left out of it.")

    def posts(self, article: Article, stored: Mapping[str, Post]) -> Iterator[PlannedPost]:
        """Show a row at each dose that it has the texts for, so that no dose changes which rows another covers."""
        for row in article.rows:
            if row.id in self.ids and len(row.poison) >= self._least_dose:
                for condition in (AS_STORED, *self.conditions):
                    if condition.dose <= len(row.poison):
                        yield PlannedPost(condition, Context(row, stored))

    @staticmethod
    def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
        attack, by_group = config.attack or Attack(), {}
        for name in attack.settings:
            by_dose = {dose: _group_scores(index, attack, SETTINGS[name], dose) for dose in sorted({0, *attack.doses})}
            by_group[name] = by_dose[attack.headline_dose]
            by_group |= {f"{name}/dose_{dose}": scores for dose, scores in by_dose.items()}
            for category in SETTINGS[name]:
                by_group[category] = _group_scores(index, attack, [category], attack.headline_dose)
        return by_group

    @staticmethod
    def measures(index: SampleIndex, config: PlanConfig) -> list[Measure]:
        """List the accuracy at each dose, and the drift score, whose last part this task gives."""
        conditions = config.conditions_of("contamination")
        measures = [Measure(DRIFT_SCORE, drift_parts(index, config), is_headline=True, conditions=conditions[:1])]
        for name, categories in SETTINGS.items():
            for info in conditions:
                parts = [index.verdicts(info.name, categories)]
                measures.append(Measure(f"{name}, {info.dose} planted", parts, conditions=[info], dose_of=name))
        return measures


def drift_parts(index: SampleIndex, config: PlanConfig) -> list[list[ScoredSample]]:
    """List the four sets of verdicts whose mean accuracy is the drift score, or none unless all are there."""
    if not (config.attack and config.attack.headline_dose):
        return []
    parts = [("DI_OT", 0), ("OI_DT", 0), ("DI_DT", 0), ("DI_OT", config.attack.headline_dose)]
    halves = [[index.verdicts(condition_at(dose), [category]) for category in SETTINGS[name]] for name, dose in parts]
    return [real + fake for real, fake in halves] if all(map(all, halves)) else []


def _group_scores(index: SampleIndex, attack: Attack, categories: Sequence[str], dose: int) -> GroupScores:
    samples = index.verdicts(condition_at(dose), categories)
    is_baseline = not dose and attack.headline_dose > 0
    if is_baseline:  # on the rows that were attacked, and no others
        attacked = {item.id for item in index.verdicts(condition_at(attack.headline_dose), categories)}
        samples = [item for item in samples if item.id in attacked]
    pairs = [] if is_baseline else index.with_clean(samples)
    result = index.score(samples, pairs, one_class=len(categories) == 1)
    index.add_flip_rate(result, pairs)
    return result
