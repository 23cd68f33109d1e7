"""The contract of a task: it chooses rows and conditions, and scores verdicts."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import BaseModel, PositiveInt

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Article

from ..conditions.base import Condition, ConditionInfo, Context, Original, PlannedPost
from ..conditions.contamination import Attack
from ..contracts.post import Post
from ..contracts.sample import Sample, ScoredSample
from ..options import PlanOptions
from ..scoring.metrics import GroupScores, SampleIndex
from .judge_model import JudgeModel

AS_STORED = Original()


class PlanConfig(BaseModel):
    """What a plan came to. With the samples, this is all that scoring needs."""

    tasks: list[str]
    limit: PositiveInt | None = None
    attack: Attack | None = None  # of the contamination task
    conditions: list[ConditionInfo] = []  # all but the original
    standard_version: PositiveInt | None = None  # set if every standard condition that the dataset allows was run
    robust_only: bool = False  # a post's other conditions were skipped once it had failed one
    partial_twins: bool = False  # twins that lack a standard condition were run too, as before format version 4
    articles: PositiveInt | None = None  # if it stopped at a cap or a precision: the first of the seeded order

    def doses(self) -> dict[str | None, int]:
        """Give each condition's dose, by its name."""
        return {condition.name: condition.dose for condition in self.conditions}

    def conditions_of(self, task: str) -> list[ConditionInfo]:
        return [condition for condition in self.conditions if condition.task == task]


class Tools(NamedTuple):
    """What a run lends to a task that analyses verdicts."""

    examine: Callable[[PlannedPost], Awaitable[Sample]]
    judge: JudgeModel | None
    most_calls: int  # of the detector, on one post


class Measure(NamedTuple):
    """An accuracy on which two runs can be compared: the mean over its parts."""

    name: str
    parts: list[list[ScoredSample]]
    is_headline: bool = False
    conditions: Sequence[ConditionInfo] = ()  # that its posts are under
    dose_of: str | None = None  # the setting or the attack, where this is one of its doses


class Task:
    """Plans a task on a dataset, or raises if it cannot. Scoring needs no instance."""

    def __init__(self, dataset: Dataset, options: PlanOptions) -> None:
        self.ids = dataset.select(options.limit)  # the rows that it reads
        self.conditions: dict[Condition, ConditionInfo] = {}
        self.config: dict[str, object] = {}  # its fields of the PlanConfig
        self.notes: list[str] = []

    def posts(self, article: Article, stored: Mapping[str, Post]) -> Iterator[PlannedPost]:
        """List the posts to show. The article may hold rows that only other tasks asked for."""
        return (PlannedPost(AS_STORED, Context(row, stored)) for row in article.rows if row.id in self.ids)

    async def analyse(
        self, article: Article, stored: Mapping[str, Post], clean: Mapping[str, Sample], tools: Tools
    ) -> list[Sample]:
        """Make further samples that build on the verdicts on the original posts, which are given by row id."""
        return []

    def later_calls(self, row_id: str, tools: Tools) -> dict[str, int]:
        """Bound each role's calls in `analyse` for a dry run, on a row whose verdicts are not known yet."""
        return {}

    @staticmethod
    def score(index: SampleIndex, config: PlanConfig) -> dict[str, GroupScores]:
        raise NotImplementedError

    @staticmethod
    def measures(index: SampleIndex, config: PlanConfig) -> list[Measure]:
        return []
