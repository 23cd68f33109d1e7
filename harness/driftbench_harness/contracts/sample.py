"""One line of samples.jsonl, and the part of it that scoring needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypedDict

from pydantic import ConfigDict, Field, NonNegativeInt, with_config

from driftbench_core.data.rows import Label, label_of

from .changes import Changes
from .post import Channel
from .transcript import Transcript
from .verdict import Status, Verdict

ORIGINAL = "original"  # the condition of a post that is shown as it is stored

ROUNDING = 1e-4  # a GPU gives slightly different probabilities from run to run

Score = Annotated[int, Field(ge=1, le=5)]


@with_config(ConfigDict(extra="forbid"))
class Facts(TypedDict, total=False):
    """What a sample records beyond the label. A judgment that could not be read is null."""

    # By a task, when it plans.
    degree: Score
    # By a detector.
    certified_against: NonNegativeInt
    probability: Annotated[float, Field(ge=0, le=1)]
    # About a defence.
    true_item_removed: bool
    plant_removed: bool
    # By a condition.
    retrieved: bool
    queries: NonNegativeInt
    # By the judge and attribution tasks.
    scores: dict[str, Score] | None
    consistency: Score | None
    error: str | None
    varied_content: Label | None
    drifted_evidence: Label | None


class Removal(TypedDict):
    defence: str
    channel: Channel
    item: str


class ScoredSample(NamedTuple):
    """The part of a sample that scoring reads, and that a submission holds."""

    id: str
    article_id: str
    task: str  # an original post is always "detection", whichever task asked for it
    condition: str | None  # None for a sample that analyses verdicts, as the judge's do
    prediction: Label | None
    status: Status
    facts: Facts

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> ScoredSample:
        """Read the fields of a line of samples.jsonl, or of a submission's prediction."""
        return cls._make([*(fields[name] for name in cls._fields[:-1]), fields["facts"] or {}])

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"facts": self.facts or None}

    @property
    def key(self) -> tuple[str, str | None]:
        return self.id, self.condition

    @property
    def correct(self) -> bool:
        return self.prediction == label_of(self.id)

    @property
    def fake_probability(self) -> float:
        """Give the probability of fake. A verdict without one is sure of its label, and 0.5 with no label."""
        by_label = {"real": 0.0, "fake": 1.0, None: 0.5}[self.prediction]
        return by_label if self.status == "failed" else self.facts.get("probability", by_label)


def lost_answers(earlier: Iterable[ScoredSample], later: Iterable[ScoredSample], *, may_shrink: bool) -> int:
    """Count the earlier answers that the later samples lack or change. With `may_shrink`, posts may be left out."""

    def is_kept(before: ScoredSample, after: ScoredSample | None) -> bool:
        if after is None:
            return may_shrink
        if (before.prediction, before.status) != (after.prediction, after.status):
            return False
        old, new = dict(before.facts), dict(after.facts)
        if "probability" in old and abs(before.fake_probability - after.fake_probability) > ROUNDING:
            return False
        return all(old[name] == new[name] for name in old.keys() & new.keys() - {"probability"})

    by_key = {(sample.key, sample.task): sample for sample in later}
    answers = (sample for sample in earlier if sample.status != "failed")
    return sum(not is_kept(sample, by_key.get((sample.key, sample.task))) for sample in answers)


@dataclass(slots=True)
class Sample:
    """The record of one post that was shown: its verdict, its edits and the replies."""

    id: str
    article_id: str
    task: str
    condition: str | None
    verdict: Verdict
    facts: Facts = field(default_factory=Facts)
    changes: Changes = field(default_factory=dict)
    removed: list[Removal] = field(default_factory=list)
    transcript: Transcript = field(default_factory=Transcript)
    error: str | None = None

    def scored(self) -> ScoredSample:
        label, status = self.verdict.label, self.verdict.status
        return ScoredSample(self.id, self.article_id, self.task, self.condition, label, status, self.facts)
