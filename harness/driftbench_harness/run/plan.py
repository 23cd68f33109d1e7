"""Which posts a run shows. Evaluation, export, outside predictions and verification all follow one plan."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CONTROLLED, ORIGINALS, SETTINGS, Family, category_of, label_of
from driftbench_core.errors import DriftBenchError

from ..contracts.post import Attack, Post, post_of
from ..contracts.sample import Outcome
from ..tasks import TASKS
from ..tasks.base import Trial


class Plan:
    def __init__(
        self, dataset: Dataset, tasks: str | Sequence[str] = (), limit: int | None = None, attack: Attack | None = None
    ) -> None:
        """With no tasks named: detection, and contamination too if the dataset has planted texts."""
        named = [name.strip() for name in (tasks.split(",") if isinstance(tasks, str) else tasks) if name.strip()]
        can_attack = attack or (dataset.manifest.poison and dataset.settings)
        named = named or (["detection", "contamination"] if can_attack else ["detection"])
        if unknown := [name for name in named if name not in TASKS]:
            raise DriftBenchError(f"No task '{unknown[0]}'. The tasks: {', '.join(TASKS)}.")
        if limit is not None and limit < 1:
            raise DriftBenchError("The limit must be 1 or more.")
        if attack and "contamination" not in named:
            raise DriftBenchError("Dose, position, channel and setting apply to the contamination task only.")
        if "attribution" in named and not any(
            name in dataset.manifest.counts and ORIGINALS[label_of(name)] in dataset.manifest.counts
            for name in CONTROLLED
        ):
            raise DriftBenchError(
                f"Attribution needs originals with their variants, which {dataset.manifest.name} lacks."
            )
        self.dataset = dataset
        self.limit = limit
        self.attack = attack or Attack()
        self.ids = dataset.select(limit)
        self.notes: list[str] = []
        if "contamination" in named:
            self._prepare_attack(only_task=set(named) == {"contamination"})
        self.tasks = {name: kind(self.attack) for name, kind in TASKS.items() if name in named}

    def families(self, *, images: bool = True) -> Iterator[Family]:
        return self.dataset.families(self.ids, images=images)

    def trials(self, family: Family) -> list[Trial]:
        """A post that several tasks need is shown once."""
        found: dict[tuple[str, int], Trial] = {}
        for task in self.tasks.values():
            for trial in task.trials(family):
                found.setdefault((trial.row.category, trial.dose), trial)
        return list(found.values())

    def blank_outcomes(self, poison: Mapping[str, int] | None = None) -> dict[tuple[str, int], Outcome]:
        """Every post, still unanswered, by its id and dose. `poison` caps the planted texts of each row."""
        families = self.families(images=False)
        if poison is not None:
            families = (Family([replace(r, poison=r.poison[: poison[r.id]]) for r in one.rows]) for one in families)
        trials = (trial for family in families for trial in self.trials(family))
        return {
            (one.row.id, one.dose): Outcome(
                one.row.id, one.row.article_id, one.task, one.dose, None, "failed", one.facts
            )
            for one in trials
        }

    def post(self, trial: Trial) -> Post:
        return self.attack.plant(trial.row, trial.dose) if trial.dose else post_of(trial.row)

    def _prepare_attack(self, only_task: bool) -> None:
        settings = self.dataset.choose_settings(self.attack.settings)
        self.attack = self.attack.model_copy(update={"settings": tuple(settings)})
        categories = {category for name in settings for category in SETTINGS[name]}
        attacked = {row_id for row_id in self.ids if category_of(row_id) in categories}
        if only_task:
            self.ids = attacked
        needed = max(self.attack.doses)
        remedy = (
            f"driftbench build poison --dataset {shlex.quote(self.dataset.location)} --text-model MODEL "
            f"--settings {','.join(settings)} --count {needed}{'' if self.dataset.is_local else ' --out DIR'}"
        )
        stored = min(self.dataset.manifest.poison.get(category, 0) for category in categories)
        poison = self.dataset.column("poison", categories)
        short = {dose: sum(len(poison[row_id]) < dose for row_id in attacked) for dose in self.attack.doses}
        if needed > stored or short[needed] == len(attacked):
            raise DriftBenchError(
                f"Contamination at dose {needed} needs that many planted texts per row, and "
                f"{self.dataset.manifest.name} has too few. Add them with:\n  {remedy}"
            )
        for dose, count in short.items():
            if count:
                self.notes.append(f"{count:,} rows have too few planted texts for dose {dose}, and are left out of it.")
