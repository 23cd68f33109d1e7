"""A run's samples as a pandas table, joined with the dataset's texts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from driftbench_core.data.dataset import Dataset

from ..contracts.post import CHANNELS, post_of
from ..tasks.base import PlanConfig
from .samples_file import StoredSample

if TYPE_CHECKING:
    import pandas as pd


def samples_frame(samples: Iterable[StoredSample], config: PlanConfig, dataset: Dataset) -> pd.DataFrame:
    import pandas as pd

    rows = {row.id: row for row in dataset.rows(images=False)}
    stored = {row_id: post_of(row) for row_id, row in rows.items()}
    doses = config.doses()

    def record(sample: StoredSample) -> dict[str, Any]:
        scored, row = sample.scored, rows[sample.scored.id]
        shown = sample.shown(config.attack, row, stored)
        return {
            "id": row.id,
            "article_id": row.article_id,
            "task": scored.task,
            "category": row.category,
            "condition": scored.condition,
            "dose": doses.get(scored.condition, 0),
            "label": row.label,
            "prediction": scored.prediction,
            "correct": scored.correct,  # False with no answer, or a mean would leave those posts out
            "probability": scored.facts.get("probability"),
            "status": scored.status,
            "caption": shown.post.caption,
            "image_evidence": list(map(str, shown.post.image_evidence)),
            "text_evidence": list(map(str, shown.post.text_evidence)),
            "planted": sorted({str(item) for channel in CHANNELS for item in shown.planted(channel)}),
            "removed": sample.removed,
            "explanation": sample.explanation,
            "stages": [reply["stage"] for reply in sample.replies],
            "prompts": [reply.get("prompt") for reply in sample.replies],
            "replies": [reply["text"] for reply in sample.replies],
            "facts": dict(scored.facts),
            "error": sample.error,
        }

    return pd.DataFrame(map(record, samples)).astype({"correct": "boolean", "probability": float})
