"""A defence against an item that contradicts the rest."""

from itertools import permutations
from typing import Any

import numpy as np

from driftbench_core.models.local.entailment import DEFAULT_ENTAILMENT_MODEL, EntailmentModel

from ..contracts.evidence import Evidence
from ..contracts.post import Post
from .base import Defence

# Inference models call any two unrelated headlines a contradiction, so only items on one subject are compared.
_SAME_SUBJECT = 0.5


class Contradictions(Defence):
    """Drops an item that contradicts at least two others on its subject, and most of them. English only."""

    def set_up(self) -> dict[str, Any]:
        self._embed, identity = self.resources.text_embedder()
        self._model = self.resources.local_model(EntailmentModel, DEFAULT_ENTAILMENT_MODEL)
        return {"text_embedder": identity, "entailment_model": self._model.identity}

    async def keep(self, items: tuple[Evidence, ...], post: Post) -> list[str]:
        vectors = await self._embed(items)
        related = vectors @ vectors.T >= _SAME_SUBJECT
        np.fill_diagonal(related, False)
        others = related.sum(axis=1)
        pairs = [(place, other) for place, other in permutations(range(len(items)), 2) if related[place, other]]
        pairs = [(place, other) for place, other in pairs if others[place] >= 2]
        chances = self._model.probabilities("contradiction", ((items[other], items[place]) for place, other in pairs))
        against = (
            np.bincount([place for place, _ in pairs], chances > 0.5, len(items)) if pairs else np.zeros(len(items))
        )
        is_refuted = (against >= 2) & (against > others / 2)
        return [item for item, refuted in zip(items, is_refuted, strict=True) if not refuted]
