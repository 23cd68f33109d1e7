"""The paper's second task: the same posts again, with false evidence planted."""

from collections.abc import Iterator, Sequence

from driftbench_core.data.rows import SETTINGS, Family

from ..contracts.sample import Outcome
from ..scoring.metrics import OutcomeIndex, Slice
from .base import Task, Trial


class Contamination(Task):
    def trials(self, family: Family) -> Iterator[Trial]:
        """A row takes each dose that it has the texts for, so no dose changes which rows another covers."""
        for row in family.rows:
            attacked = any(row.category in SETTINGS[name] for name in self.attack.settings)
            if attacked and len(row.poison) >= self.attack.headline_dose:
                yield from (Trial(row, dose) for dose in sorted({0, *self.attack.doses}) if dose <= len(row.poison))

    def outcomes(self, index: OutcomeIndex, categories: Sequence[str], dose: int) -> list[Outcome]:
        if dose or not self.attack.headline_dose:
            return index.outcomes("contamination" if dose else "detection", categories, dose)
        attacked = {item.id for item in self.outcomes(index, categories, self.attack.headline_dose)}
        return [item for item in index.outcomes("detection", categories) if item.id in attacked]

    def score(self, index: OutcomeIndex) -> dict[str, Slice]:
        slices = {}
        for name in self.attack.settings:
            by_dose = {dose: self._slice(index, SETTINGS[name], dose) for dose in sorted({0, *self.attack.doses})}
            slices[name] = by_dose[self.attack.headline_dose]
            slices |= {f"{name}/dose_{dose}": found for dose, found in by_dose.items()}
            for category in SETTINGS[name]:
                slices[category] = self._slice(index, [category], self.attack.headline_dose)
        return slices

    def _slice(self, index: OutcomeIndex, categories: Sequence[str], dose: int) -> Slice:
        outcomes = self.outcomes(index, categories, dose)
        pairs = index.with_clean(outcomes) if dose or not self.attack.headline_dose else []
        result = index.score(outcomes, pairs, one_class=len(categories) == 1)
        if was_right := [after for before, after in pairs if before.correct]:
            result.figures["flip_rate"] = index.average(was_right, (not item.correct for item in was_right)).share()
            result.counts["correct_when_clean"] = len(was_right)
        return result
