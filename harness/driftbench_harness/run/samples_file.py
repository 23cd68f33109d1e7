"""samples.jsonl: one line for each sample."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from driftbench_core.data.rows import Row
from driftbench_core.errors import DriftBenchError

from ..conditions.contamination import Attack
from ..contracts.changes import Changes, EditedPost
from ..contracts.post import Post
from ..contracts.sample import Removal, Sample, ScoredSample
from .version_1 import changes_of, with_condition


class StoredSample(NamedTuple):
    scored: ScoredSample
    explanation: str
    changes: Changes | None  # None in format version 1, which did not keep them
    removed: list[Removal]
    replies: list[dict[str, Any]]  # before format version 3 they have no prompt
    error: str | None

    def shown(self, attack: Attack | None, row: Row, stored: Mapping[str, Post]) -> EditedPost:
        """Rebuild the post as its condition left it."""
        changes = changes_of(attack, self.scored.condition, row, stored) if self.changes is None else self.changes
        return EditedPost.rebuilt(changes, row.id, stored)


def sample_line(sample: Sample, dose: int) -> str:
    fields = {
        **sample.scored().as_json(),
        "probability": sample.verdict.probability,
        "dose": dose,
        "changes": sample.changes,
        "removed": sample.removed,
        "explanation": sample.verdict.explanation,
        "replies": sample.transcript.replies(),
        "error": sample.error,
    }
    # ASCII only: some readers split lines at Unicode separators, which a reply may hold.
    return to_json(fields, ensure_ascii=True).decode() + "\n"


def read_samples(path: Path) -> Iterator[StoredSample]:
    if not path.is_file():
        raise DriftBenchError(f"{path} is missing. Run the evaluation again.")
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                fields = with_condition(json.loads(line))
                recorded = fields.get("changes"), fields.get("removed", []), fields["replies"], fields["error"]
                yield StoredSample(ScoredSample.from_json(fields), fields["explanation"], *recorded)
            except ValueError, KeyError, TypeError:
                raise DriftBenchError(f"{path}, line {number} is damaged. Run the evaluation again.") from None
