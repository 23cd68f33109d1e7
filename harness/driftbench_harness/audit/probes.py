"""The probes: small classifiers that read one part of a post, and so cannot compare its parts."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from . import features
from .traits import Part


class Probe(NamedTuple):
    key: str
    title: str
    part: Part
    encode: features.Encoder
    classifier: Callable[[], Any]


class _Tfidf(TfidfTransformer):  # type: ignore[misc]
    """Terms that only held-out rows have get no weight, as if the vocabulary came from the training rows."""

    def fit(self, counts: Any, labels: Any = None) -> Self:
        super().fit(counts)
        self.idf_: Any = np.where(counts.getnnz(axis=0), self.idf_, 0)
        return self


class _Landmarks(Nystroem):  # type: ignore[misc]
    """With fewer rows than landmarks, scikit-learn's prints a warning."""

    def fit(self, vectors: Any, labels: Any = None) -> Any:
        self.n_components: int = min(self.n_components, len(vectors))
        return super().fit(vectors)


def _logistic(*steps: Any) -> Any:
    return make_pipeline(*steps, LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0))


def _tfidf_logistic() -> Any:
    return _logistic(_Tfidf(sublinear_tf=True))


def _scaled_logistic() -> Any:
    return _logistic(StandardScaler())


def _forest() -> Any:
    return make_pipeline(RandomForestClassifier(50, min_samples_leaf=3, class_weight="balanced", random_state=0))


def _naive_bayes() -> Any:
    return make_pipeline(MultinomialNB(fit_prior=False))


def _linear_svm() -> Any:
    return make_pipeline(_Tfidf(), LinearSVC(class_weight="balanced", random_state=0))


def _kernel_ridge() -> Any:
    """Some of the rows stand in for all, since the exact kernel takes time in the square of their number."""
    return make_pipeline(
        _Landmarks(gamma=1, n_components=500, random_state=0), RidgeClassifier(class_weight="balanced")
    )


BLIND = (
    Probe("caption_only", "Caption words", "caption", features.words, _tfidf_logistic),
    Probe("caption_embedding", "Caption embedding", "caption", features.embedding, _logistic),
    Probe("evidence_only", "Image-search titles", "image_evidence", features.words, _tfidf_logistic),
    Probe("text_evidence_only", "Text-search results", "text_evidence", features.words, _tfidf_logistic),
    Probe("image_file", "Image size and format", "image_file", features.file_properties, _forest),
    Probe("image_embedding", "Image embedding", "image", features.embedding, _logistic),
)
# These read what no built-in detector does. They run where a dataset has such fields, and filter nothing.
SOURCES = (
    Probe("evidence_sites", "Evidence sites and URLs", "sites", features.sources, _tfidf_logistic),
    Probe("evidence_dates", "Evidence dates", "dates", features.sources, _tfidf_logistic),
)
# Comparing a caption with its evidence is the task itself, so this one is no shortcut and filters nothing.
BASELINE = Probe("overlap", "Baseline: overlap", "caption_and_evidence", features.overlap, _scaled_logistic)

FILTERS = (
    *BLIND,
    Probe("caption_phrases", "Caption phrases", "caption", features.phrases, _tfidf_logistic),
    Probe("caption_pieces", "Caption word pieces", "caption", features.word_pieces, _tfidf_logistic),
    Probe("caption_form", "Caption length and form", "caption", features.form, _scaled_logistic),
    Probe("evidence_form", "Number and length of titles", "image_evidence", features.form, _scaled_logistic),
    Probe("text_evidence_form", "Number and length of results", "text_evidence", features.form, _scaled_logistic),
)
# A filter can fool the very probes that steered it. Each of these differs from them in its features or its learner.
CHECKS = (
    Probe("caption_bayes", "Caption word pairs, naive Bayes", "caption", features.word_pairs, _naive_bayes),
    Probe("caption_svm", "Caption characters, SVM", "caption", features.characters, _linear_svm),
    Probe("caption_forest", "Caption words, forest", "caption", features.words, _forest),
    Probe("caption_kernel", "Caption embedding, kernel", "caption", features.embedding, _kernel_ridge),
    Probe("evidence_bayes", "Titles, naive Bayes", "image_evidence", features.word_pairs, _naive_bayes),
    Probe("evidence_any", "Any title or none", "image_evidence", features.presence, _scaled_logistic),
    Probe("text_evidence_bayes", "Text results, naive Bayes", "text_evidence", features.word_pairs, _naive_bayes),
    Probe("text_evidence_any", "Any text result or none", "text_evidence", features.presence, _scaled_logistic),
    Probe("image_file_linear", "Image file, linear", "image_file", features.file_properties, _scaled_logistic),
    Probe("image_kernel", "Image embedding, kernel", "image", features.embedding, _kernel_ridge),
)
