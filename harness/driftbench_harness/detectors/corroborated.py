"""A similarity detector that is built for the worst case, and proves when one planted page cannot change it."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit

from driftbench_core import loop
from driftbench_core.data.rows import Label

from ..contracts.corroboration import VOTES, corroborate
from ..contracts.post import Post
from ..contracts.verdict import Verdict
from .linear_model import LinearModel
from .similarity import POSTS_AT_A_TIME, Similarity, SimilarityOptions
from .word_match import WordMatch

_IMAGE_AND_CAPTION = 0  # its column among the features


class CorroboratedOptions(SimilarityOptions):
    caution: float = Field(default=1, ge=0, le=1)  # the weight of the worst case against the clean post, in fitting


class Corroborated(Similarity):
    """Scores each title alone. A post is real if its second-best title, with its image, is good enough."""

    Options = CorroboratedOptions
    name = "corroborated"
    channels = ("image",)

    async def fit(self, examples: Iterable[tuple[Post, Label]]) -> None:
        cosines, texts, labels = [], [], []
        for batch in batched(examples, POSTS_AT_A_TIME, strict=False):
            cosines += await loop.gather_or_cancel(self._title_cosines(post) for post, _ in batch)
            texts += [(post.caption, post.image_evidence[:VOTES]) for post, _ in batch]
            labels += [label for _, label in batch]
        self._words = WordMatch(text for caption, titles in texts for text in (caption, *titles))
        features = np.array([self._features(rows, *post) for rows, post in zip(cosines, texts, strict=True)])
        is_fake = np.array(labels) == "fake"
        is_title = np.arange(VOTES) < np.array([[len(titles)] for _, titles in texts])
        if not (is_title[is_fake].any() and is_title[~is_fake].any()):
            is_title[:] = True
        self._title_model = LinearModel(features[is_title], is_fake.repeat(is_title.sum(axis=1)))

        # The threshold is fitted on the title that decides. Under attack, that is one of the first four: a fake
        # post's best, since the planted page is its other vote, and a real post's second best.
        scores = self._title_model(features)
        staying = np.sort(scores[:, :-1])
        deciding = [*np.sort(scores)[:, 1], *np.where(is_fake, staying[:, 0], staying[:, 1])]
        rows = np.column_stack([deciding, np.tile(features[:, 0, _IMAGE_AND_CAPTION], 2)])
        weights = np.repeat([1 - self.options.caution, self.options.caution], len(is_fake))
        self._model = LinearModel(rows, np.tile(is_fake, 2), weights)
        self._model.weights[0] = max(self._model.weights[0], 0)  # where titles do more harm than good, they are ignored

    async def detect(self, post: Post) -> Verdict:
        titles = post.image_evidence[:VOTES]
        features = self._features(await self._title_cosines(post), post.caption, titles)
        chances = expit(self._model(np.column_stack([self._title_model(features), features[:, _IMAGE_AND_CAPTION]])))
        reasons = [*(f"The title that decides: {title}" for title in titles), *["Titles are lacking."] * VOTES]
        return corroborate(
            [
                Verdict("fake" if chance > 0.5 else "real", reason, probability=chance)
                for chance, reason in zip(chances, reasons, strict=False)
            ]
        )

    async def _title_cosines(self, post: Post) -> Any:
        """Compare image and caption, image and title, and caption and title, in one row for each vote."""
        texts, cosines = [post.caption, *post.image_evidence[:VOTES]], np.full((VOTES, 3), np.nan)
        if post.image:
            to_image = await self._joint_texts(texts) @ (await self._joint_images([post.image]))[0]
            cosines[:, _IMAGE_AND_CAPTION], cosines[: len(texts) - 1, 1] = to_image[0], to_image[1:]
        vectors = await self._sentences(texts)
        cosines[: len(texts) - 1, 2] = vectors[1:] @ vectors[0]
        return cosines

    def _features(self, cosines: Any, caption: str, titles: Sequence[str]) -> Any:
        rows = [[*self._words.features(caption, [title]), *self._words.context(caption, title)] for title in titles]
        missing = [*self._words.features(caption, []), *[np.nan] * len(self._words.context("", ""))]
        return np.hstack([cosines, rows + [missing] * (VOTES - len(rows))])
