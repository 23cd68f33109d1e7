"""Embedding similarities among image, caption and evidence, into a small classifier (after MUSE)."""

import asyncio
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from driftbench_core.data.rows import Label
from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, DualEncoder, SentenceEncoder

from ..contracts.post import Post
from ..contracts.verdict import Verdict
from .base import Detector, Options

COMPARED = ("image and caption", "image and titles", "caption and titles", "titles and passages")


class SimilarityOptions(Options):
    embedder: str = DEFAULT_EMBEDDER
    text_embedder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Similarity(Detector):
    Options = SimilarityOptions
    name = "similarity"
    needs_model = False
    most_calls = 0

    async def set_up(self) -> dict[str, Any]:
        self._joint = self.resources.embedder(DualEncoder, self.options.embedder)
        self._sentences = self.resources.embedder(SentenceEncoder, self.options.text_embedder)
        return {"embedder": self._joint.identity, "text_embedder": self._sentences.identity}

    async def fit(self, examples: Iterable[tuple[Post, Label]]) -> None:
        features, labels = [], []
        for post, label in examples:
            features.append(self._features(post))
            labels.append(label)
            await asyncio.sleep(0)  # lets Ctrl-C in
        # Absent evidence counts as average. There is no flag for it, since finding any can be a shortcut.
        steps = SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression(class_weight="balanced")
        self._classifier = make_pipeline(*steps).fit(features, labels)

    def detect(self, post: Post) -> Verdict:
        features = self._features(post)
        margin = self._classifier.decision_function([features])[0]  # positive for the later class in the alphabet
        found = [f"{pair} {best:.2f}" for pair, best in zip(COMPARED, features[::2], strict=True) if not np.isnan(best)]
        explanation = f"Margin {margin:+.2f}. Highest similarities: {', '.join(found) or 'none'}."
        return Verdict("real" if margin > 0 else "fake", explanation)

    def _features(self, post: Post) -> list[float]:
        """The highest and the mean cosine for each compared pair. Text is compared with text by a text model."""
        texts = [post.caption, *post.image_evidence]
        to_image = self._joint.texts(texts) @ self._joint.images([post.image])[0] if post.image else np.empty(0)
        caption, titles, passages = np.split(self._sentences.texts([*texts, *post.text_evidence]), [1, len(texts)])
        cosines = [to_image[:1], to_image[1:], caption @ titles.T, titles @ passages.T]
        return [float(pick(found)) if found.size else np.nan for found in cosines for pick in (np.max, np.mean)]
