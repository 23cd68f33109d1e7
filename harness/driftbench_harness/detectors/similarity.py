"""Similarities among image, caption and evidence, into a small classifier (after MUSE)."""

from collections.abc import Iterable
from itertools import batched
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from driftbench_core import loop
from driftbench_core.data.rows import Label
from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, DEFAULT_TEXT_EMBEDDER, DualEncoder

from ..contracts.post import Post
from ..contracts.sample import ORIGINAL
from ..contracts.verdict import Verdict
from .base import Detector, Options
from .linear_model import LinearModel
from .word_match import WordMatch

COMPARED = ("image and caption", "image and titles", "titles and passages", "caption and titles")
POSTS_AT_A_TIME = 64


class SimilarityOptions(Options):
    embedder: str = DEFAULT_EMBEDDER
    text_embedder: str = DEFAULT_TEXT_EMBEDDER
    also_trains_on: str | list[str] = []


class Similarity(Detector):
    Options: ClassVar[type[Options]] = SimilarityOptions
    name: str = "similarity"
    needs_model = False
    most_calls = 0

    @property
    def trains_on(self) -> list[str]:
        more = self.options.also_trains_on
        return [ORIGINAL, *([more] if isinstance(more, str) else more)]

    async def set_up(self) -> dict[str, Any]:
        joint = self.resources.local_model(DualEncoder, self.options.embedder)
        self._joint_texts = self.resources.batcher(joint.texts)
        self._joint_images = self.resources.batcher(joint.images)
        self._sentences, identity = self.resources.text_embedder(self.options.text_embedder)
        return {"embedder": joint.identity, "text_embedder": identity}

    async def fit(self, examples: Iterable[tuple[Post, Label]]) -> None:
        cosines, texts, is_fake = [], [], []
        for batch in batched(examples, POSTS_AT_A_TIME, strict=False):
            cosines += await loop.gather_or_cancel(self._cosines(post) for post, _ in batch)
            texts += [(post.caption, post.image_evidence) for post, _ in batch]
            is_fake += [label == "fake" for _, label in batch]
        self._words = WordMatch(text for caption, titles in texts for text in (caption, *titles))
        features = [row + self._words.features(*post) for row, post in zip(cosines, texts, strict=True)]
        self._model = LinearModel(features, is_fake)

    async def detect(self, post: Post) -> Verdict:
        cosines = await self._cosines(post)
        features = np.array(cosines + self._words.features(post.caption, post.image_evidence))
        chance = float(expit(self._model(features)))
        highest = [
            f"{pair} {best:.2f}" for pair, best in zip(COMPARED, cosines[::2], strict=True) if not np.isnan(best)
        ]
        names = "shares a name" if features[-2] else "shares no name"
        explanation = f"Highest similarities: {', '.join(highest) or 'none'}. The caption {names} with a title."
        return Verdict("fake" if chance > 0.5 else "real", explanation, probability=chance)

    async def _cosines(self, post: Post) -> list[float]:
        """Compute the highest and the mean cosine of each compared pair. Text is compared with text by a text model.

        Caption and titles have the highest only, since any unrelated title would move their mean.
        """
        texts = [post.caption, *post.image_evidence]
        to_image = np.empty(0)
        if post.image:
            to_image = await self._joint_texts(texts) @ (await self._joint_images([post.image]))[0]
        caption, titles, passages = np.split(await self._sentences([*texts, *post.text_evidence]), [1, len(texts)])
        cosines = [to_image[:1], to_image[1:], titles @ passages.T, caption @ titles.T]
        return [float(pick(pairs)) if pairs.size else np.nan for pairs in cosines for pick in (np.max, np.mean)][:-1]
