"""The contract of a task: it chooses posts, may alter their evidence, and scores verdicts."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from driftbench_core.data.rows import Family, Row

from ..contracts.post import Attack
from ..contracts.sample import Sample
from ..run.evaluator import Evaluator
from ..scoring.metrics import OutcomeIndex, Slice


class Trial(NamedTuple):
    """One post to show: a row, with `dose` items planted."""

    row: Row
    dose: int = 0
    degree: int | None = None  # of evidence drift, for a clean variant

    @property
    def task(self) -> str:
        return "contamination" if self.dose else "detection"

    @property
    def facts(self) -> dict[str, int]:
        return {"degree": self.degree} if self.degree else {}


class Task:
    def __init__(self, attack: Attack) -> None:
        self.attack = attack

    def trials(self, family: Family) -> Iterator[Trial]:
        return map(Trial, family.rows)

    async def analyse(self, family: Family, clean: Mapping[str, Sample], evaluator: Evaluator) -> list[Sample]:
        """Further samples that build on the family's clean verdicts, which are given by row id."""
        return []

    def later_calls(self, row_id: str, evaluator: Evaluator) -> int:
        """For dry runs: the most calls that `analyse` makes for a row whose verdicts are not known yet."""
        return 0

    def score(self, index: OutcomeIndex) -> dict[str, Slice]:
        raise NotImplementedError
