"""A defence against an item that stands apart from the rest."""

from difflib import SequenceMatcher
from typing import Any

import numpy as np

from ..contracts.evidence import Evidence
from ..contracts.post import Post
from ..contracts.wording import headline
from .base import Defence
from .text import stems

# Chosen on half of the twin articles, for the default text embedder. docs/measurements.md has the other half.
_LEAST_SUPPORT = 0.3  # about the cosine of two unrelated headlines; an item that stands alone is given as much
_WORDING_WEIGHT = 0.75
_THRESHOLD = 0.5


class Outliers(Defence):
    """Drops an item that is much closer to the caption, in meaning and wording, than to any other item.

    A text that was written from the caption is like that. True pages about one image resemble each other instead.
    """

    def set_up(self) -> dict[str, Any]:
        self._embed, identity = self.resources.text_embedder()
        return {"text_embedder": identity}

    async def keep(self, items: tuple[Evidence, ...], post: Post) -> list[str]:
        caption, vectors = np.split(await self._embed([post.caption, *items]), [1])
        among_items = vectors @ vectors.T
        np.fill_diagonal(among_items, _LEAST_SUPPORT)
        wording = np.array([_share_in_order(item, post.caption) for item in items])
        apart = vectors @ caption[0] + _WORDING_WEIGHT * wording - among_items.max(axis=1)
        return [item for item, score in zip(items, apart, strict=True) if score <= _THRESHOLD]


def _share_in_order(item: str, caption: str) -> float:
    """Measure the share of the item's words that the caption has too, in the same order."""
    words = stems(headline(item))[:100]  # matching takes quadratic time
    blocks = SequenceMatcher(None, stems(caption)[:300], words, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(len(words), 1)
