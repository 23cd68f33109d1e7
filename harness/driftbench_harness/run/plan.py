"""Which posts a run shows. Evaluation, export, outside predictions and verification all follow one plan."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Article
from driftbench_core.errors import DriftBenchError

from ..conditions.base import Trial
from ..contracts.post import Post, post_of
from ..tasks import TASKS
from ..tasks.base import PlanConfig, PlanOptions


class PlannedArticle(NamedTuple):
    article: Article
    stored: Mapping[str, Post]  # by row id
    trials: list[Trial]


class Plan:
    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        named = _task_names(dataset, options)
        self.dataset = dataset
        self.tasks = {name: kind(dataset, options) for name, kind in TASKS.items() if name in named}
        tasks = self.tasks.values()
        self.ids = set[str]().union(*(task.ids for task in tasks))
        self.notes = [note for task in tasks for note in task.notes]
        self.conditions = [condition for task in tasks for condition in task.conditions]
        self.config = PlanConfig.model_validate(
            {name: value for task in tasks for name, value in task.config.items()}
            | {
                "tasks": [*self.tasks],
                "limit": options.limit,
                "conditions": [info for task in tasks for info in task.conditions.values()],
            }
        )

    def articles(self, *, images: bool = True) -> Iterator[PlannedArticle]:
        for article in self.dataset.by_article(self.ids, images=images):
            stored = {row.id: post_of(row) for row in article.rows}
            # A post that several tasks need is shown once.
            trials: dict[tuple[str, str], Trial] = {}
            for task in self.tasks.values():
                for trial in task.trials(article, stored):
                    trials.setdefault((trial.row.id, trial.condition.name), trial)
            yield PlannedArticle(article, stored, list(trials.values()))

    def trials(self, *, images: bool = True) -> Iterator[Trial]:
        return (trial for planned in self.articles(images=images) for trial in planned.trials)


def _task_names(dataset: Dataset, options: PlanOptions) -> list[str]:
    """With none named: what the attack flags call for, else detection, and contamination if it can be run."""
    items = options.tasks.split(",") if isinstance(options.tasks, str) else options.tasks
    named = [name.strip() for name in items if name.strip()]
    is_robustness = bool(options.attacks or options.queries or options.has_attacker)
    if not named and is_robustness:
        named = ["robustness", "contamination"] if options.attack else ["robustness"]
    elif not named:
        can_attack = options.attack or (dataset.manifest.poison and dataset.settings)
        named = ["detection", "contamination"] if can_attack else ["detection"]
    if unknown := [name for name in named if name not in TASKS]:
        raise DriftBenchError(f"No task '{unknown[0]}'. The tasks: {', '.join(TASKS)}.")
    if any(number is not None and number < 1 for number in (options.limit, options.queries)):
        raise DriftBenchError("The limit and the number of queries must be 1 or more.")
    if options.attack and "contamination" not in named:
        raise DriftBenchError("Dose, position, channel and setting apply to the contamination task only.")
    if is_robustness and "robustness" not in named:
        raise DriftBenchError("--attacks, --queries and --attacker apply to the robustness task only.")
    return named
