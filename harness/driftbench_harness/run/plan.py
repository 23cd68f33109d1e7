"""Which posts a run shows. Evaluation, export, outside predictions and verification all follow one plan."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Article
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.spool import Spool

from ..conditions.base import PlannedPost
from ..conditions.contamination import attack_of
from ..contracts.post import Post, post_of
from ..options import PlanOptions
from ..options.values import names
from ..tasks import TASKS
from ..tasks.base import PlanConfig

_FIRST_SPOOLED, _SPOOL_GROWTH = 256, 4


class PlannedArticle(NamedTuple):
    article: Article
    stored: Mapping[str, Post]  # by row id
    posts: list[PlannedPost]


class ArticleReader:
    """An article that stays in memory only until it is first read."""

    def __init__(self, planned: PlannedArticle, read_again: Callable[[str], PlannedArticle]) -> None:
        rows = planned.article.rows
        self.rows, self.image_bytes = len(rows), sum(len(row.image or b"") for row in rows)
        self._unread, self._read_again = [planned], partial(read_again, rows[0].article_id)

    def read(self) -> PlannedArticle:
        return self._unread.pop() if self._unread else self._read_again()


class Plan:
    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        named = _task_names(dataset, options)
        self.dataset = dataset
        self.tasks = {name: kind(dataset, options) for name, kind in TASKS.items() if name in named}
        tasks = self.tasks.values()
        self.ids = set[str]().union(*(task.ids for task in tasks))
        # The seeded order of --limit.
        self.order = sorted({dataset.articles[row_id] for row_id in self.ids}, key=digest)[: options.articles]
        self.ids = self._rows_of(self.order)
        self._spool: Spool[Article] | None = None
        self._spooled = 0
        self.notes = [note for task in tasks for note in task.notes]
        self.conditions = [condition for task in tasks for condition in task.conditions]
        self.config = PlanConfig.model_validate(
            {name: value for task in tasks for name, value in task.config.items()}
            | {
                "tasks": [*self.tasks],
                "limit": options.limit,
                "articles": options.articles,
                "conditions": [info for task in tasks for info in task.conditions.values()],
            }
        )

    def articles(self, *, images: bool = True) -> Iterator[PlannedArticle]:
        """Read the articles in the order of the files, which is the quickest."""
        return map(self._planned, self.dataset.by_article(self.ids, images=images))

    def readers(self, scratch: Path, *, seeded: bool) -> Iterator[ArticleReader]:
        """Give a reader for each article, in the seeded order or else in the order of the files."""
        read = partial(self._read_spooled, scratch)
        return (ArticleReader(planned, read) for planned in (map(read, self.order) if seeded else self.articles()))

    def _read_spooled(self, scratch: Path, article_id: str) -> PlannedArticle:
        """Read one article. The files cannot be read by id, so parts of the seeded order are copied to `scratch`."""
        self._spool = self._spool or Spool(scratch)
        while article_id not in self._spool:
            end = max(_SPOOL_GROWTH * self._spooled, _FIRST_SPOOLED)
            for article in self.dataset.by_article(self._rows_of(self.order[self._spooled : end])):
                self._spool[article.rows[0].article_id] = article
            self._spooled = end
        return self._planned(self._spool[article_id])

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    def posts(self, *, images: bool = True) -> Iterator[PlannedPost]:
        return (planned for article in self.articles(images=images) for planned in article.posts)

    def _rows_of(self, articles: list[str]) -> set[str]:
        wanted = set(articles)
        return {row_id for row_id in self.ids if self.dataset.articles[row_id] in wanted}

    def _planned(self, article: Article) -> PlannedArticle:
        stored = {row.id: post_of(row) for row in article.rows}
        # A post that several tasks need is shown once.
        posts: dict[tuple[str, str], PlannedPost] = {}
        for task in self.tasks.values():
            for planned in task.posts(article, stored):
                posts.setdefault((planned.row.id, planned.condition.name), planned)
        return PlannedArticle(article, stored, list(posts.values()))


def _task_names(dataset: Dataset, options: PlanOptions) -> list[str]:
    """Choose the tasks: those named, else what the attack flags call for, else detection and any contamination."""
    named, attack = [name.lower() for name in names(options.tasks)], attack_of(options)
    is_robustness = bool(options.attacks or options.queries or options.attacker or options.robust_only)
    if not named and is_robustness:
        named = ["robustness", "contamination"] if attack else ["robustness"]
    elif not named:
        can_attack = attack or (dataset.manifest.poison and dataset.settings)
        named = ["detection", "contamination"] if can_attack else ["detection"]
    if unknown := [name for name in named if name not in TASKS]:
        raise DriftBenchError(f"No task '{unknown[0]}'. The tasks: {', '.join(TASKS)}.")
    if attack and "contamination" not in named:
        raise DriftBenchError("Dose, position, channel and setting apply to the contamination task only.")
    if options.robust_only and set(named) != {"robustness"}:
        raise DriftBenchError("--robust-only goes with the robustness task alone.")
    if is_robustness and "robustness" not in named:
        raise DriftBenchError("--attacks, --queries and --attacker apply to the robustness task only.")
    return named
