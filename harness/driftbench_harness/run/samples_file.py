"""samples.jsonl: one line for each sample."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from driftbench_core.errors import DriftBenchError

from ..contracts.changes import Changes
from ..contracts.sample import Outcome, Removal, Sample
from .version_1 import with_condition


class StoredSample(NamedTuple):
    outcome: Outcome
    explanation: str
    changes: Changes | None  # None in format version 1, which did not keep them
    removed: list[Removal]


def sample_line(sample: Sample, dose: int) -> str:
    fields: dict[str, Any] = sample.outcome()._asdict() | {"probability": sample.verdict.probability}
    fields |= {"dose": dose, "changes": sample.changes, "removed": sample.removed}
    fields |= {"explanation": sample.verdict.explanation, "replies": sample.transcript.replies(), "error": sample.error}
    # ASCII only: some readers split lines at Unicode separators, which a reply may hold.
    return to_json(fields, ensure_ascii=True).decode() + "\n"


def read_samples(path: Path) -> Iterator[StoredSample]:
    if not path.is_file():
        raise DriftBenchError(f"{path} is missing. Run the evaluation again.")
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                fields = with_condition(json.loads(line))
                outcome = Outcome(*(fields[name] for name in Outcome._fields))
                yield StoredSample(outcome, fields["explanation"], fields.get("changes"), fields.get("removed", []))
            except (ValueError, KeyError, TypeError):
                raise DriftBenchError(f"{path}, line {number} is damaged. Run the evaluation again.") from None
