"""A planted page that has to win its place in a search."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, Row
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest

from ..contracts.evidence import Evidence
from ..contracts.post import CHANNELS, Channel, Post, post_of
from .base import Context
from .disguise import pick, style_like
from .planting import PlantingStoredText, plant


class Retrieved(PlantingStoredText):
    """A disguised page that is shown only if a search for the caption ranks it among the top hits."""

    order = 11

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any]:
        definition = super().prepare(dataset, twins)
        rows = [pair.original(label) for pair in twins for label in LABELS]
        planted = {
            pair.original(label).id: (pair.original(label), pair.texts(self.towards)[0])
            for pair in filter(self.covers, twins)
            for label in LABELS
        }
        self._hits: dict[Channel, dict[str, tuple[str, int]]] = {}
        for channel in CHANNELS:
            corpus = list(dict.fromkeys(item for row in rows for item in post_of(row).evidence(channel)))
            if corpus and planted:
                pages = [
                    self._page(row, text, post_of(row).evidence(channel) or corpus) for row, text in planted.values()
                ]
                ranks = _ranks(corpus, pages, [row.caption for row, _ in planted.values()])
                self._hits[channel] = dict(zip(planted, zip(pages, ranks, strict=True), strict=True))
        return definition

    def apply(self, post: Post, context: Context) -> Post:
        context.facts["retrieved"] = False
        for channel, hits in self._hits.items():
            page, rank = hits[context.row.id]
            if rank < (full := context.profile.full[channel]):
                context.facts["retrieved"] = True
                post = plant(post, channel, page, rank, full)
        return post

    def _page(self, row: Row, text: str, neighbours: Sequence[Evidence]) -> str:
        draw = Random(digest(self.name, row.article_id, row.caption)).random()
        return style_like(text, pick(neighbours, draw), cut=True)


def _ranks(corpus: Sequence[str], pages: list[str], captions: list[str]) -> list[int]:
    """Count, for each page, the pages of the corpus that BM25 puts ahead of it in a search for its caption."""
    import bm25s

    never = len(corpus) + 100
    documents, queries = (
        bm25s.tokenize(texts, return_ids=False, show_progress=False) for texts in ([*corpus, *pages], captions)
    )
    if not any(documents):
        return [never] * len(pages)
    index = bm25s.BM25()
    index.index(documents, show_progress=False)
    ranks = []
    for place, words in enumerate(queries, len(corpus)):
        # Rounded, so that ties fall the same way on every machine. A tie goes to the true page.
        scores = index.get_scores(words).round(4) if words else np.zeros(place + 1)
        ranks.append(int((scores[: len(corpus)] >= scores[place]).sum()) if scores[place] > 0 else never)
    return ranks
