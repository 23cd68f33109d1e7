"""One line of samples.jsonl, and the part of it that scoring needs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from driftbench_core.data.rows import Label, label_of
from driftbench_core.errors import DriftBenchError

from .transcript import Transcript
from .verdict import Status, Verdict


class Outcome(NamedTuple):
    id: str
    article_id: str
    task: str  # a clean post is always "detection", whichever task asked for it
    dose: int  # planted items
    prediction: Label | None
    status: Status
    facts: dict[str, Any] | None  # what a task or a detector found beyond the label

    @property
    def correct(self) -> bool:
        return self.prediction == label_of(self.id)

    @property
    def is_verdict(self) -> bool:
        """Whether it answers a post. The other tasks' samples analyse such answers."""
        return self.task in ("detection", "contamination")

    @property
    def degree(self) -> int | None:
        return self.facts.get("degree") if self.facts else None


@dataclass(slots=True)
class Sample:
    id: str
    article_id: str
    task: str
    verdict: Verdict
    dose: int = 0
    facts: dict[str, Any] = field(default_factory=dict)
    transcript: Transcript = field(default_factory=Transcript)
    error: str | None = None

    def outcome(self) -> Outcome:
        return Outcome(
            self.id, self.article_id, self.task, self.dose, self.verdict.label, self.verdict.status, self.facts or None
        )

    def line(self) -> str:
        texts = {"explanation": self.verdict.explanation, "replies": self.transcript.replies(), "error": self.error}
        # ASCII only: some readers split lines at Unicode separators, which a reply may hold.
        return to_json(self.outcome()._asdict() | texts, ensure_ascii=True).decode() + "\n"


def read_samples(path: Path) -> Iterator[tuple[Outcome, str]]:
    """Each outcome with its explanation."""
    if not path.is_file():
        raise DriftBenchError(f"{path} is missing. Run the evaluation again.")
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                fields = json.loads(line)
                yield Outcome(*(fields[name] for name in Outcome._fields)), fields["explanation"]
            except (ValueError, KeyError, TypeError):
                raise DriftBenchError(f"{path}, line {number} is damaged. Run the evaluation again.") from None
