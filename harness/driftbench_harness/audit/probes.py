"""The probes: small classifiers that read one part of a post, and so cannot compare its parts."""

import warnings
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
    classifier: Any  # an unfitted scikit-learn pipeline, which is copied for each fit


class _Tfidf(TfidfTransformer):  # type: ignore[misc]
    """TF-IDF that ignores the terms that only held-out rows have, as a vocabulary from training rows would."""

    def fit(self, counts: Any, labels: Any = None) -> Self:
        super().fit(counts)
        self.idf_: Any = np.where(counts.getnnz(axis=0), self.idf_, 0)
        return self


class _Landmarks(Nystroem):  # type: ignore[misc]
    """A Nystroem map with no more landmarks than rows. scikit-learn's would print a warning."""

    def fit(self, vectors: Any, labels: Any = None) -> Any:
        self.n_components: int = min(self.n_components, len(vectors))
        return super().fit(vectors)


# Another solver would change the audit's figures, and the rows that `build filtered` keeps.
warnings.filterwarnings("ignore", "The solver 'liblinear' was deprecated", FutureWarning)
_REGRESSION = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0)
_LOGISTIC = make_pipeline(_REGRESSION)
_TFIDF_LOGISTIC = make_pipeline(_Tfidf(sublinear_tf=True), _REGRESSION)
_SCALED_LOGISTIC = make_pipeline(StandardScaler(), _REGRESSION)
_FOREST = make_pipeline(RandomForestClassifier(50, min_samples_leaf=3, class_weight="balanced", random_state=0))
_NAIVE_BAYES = make_pipeline(MultinomialNB(fit_prior=False))
_LINEAR_SVM = make_pipeline(_Tfidf(), LinearSVC(class_weight="balanced", random_state=0))
# The kernel is approximated, since the exact one takes time in the square of the number of rows.
_KERNEL = make_pipeline(_Landmarks(gamma=1, n_components=500, random_state=0), RidgeClassifier(class_weight="balanced"))

BLIND = (
    Probe("caption_only", "Caption words", "caption", features.words, _TFIDF_LOGISTIC),
    Probe("caption_embedding", "Caption embedding", "caption", features.embedding, _LOGISTIC),
    Probe("evidence_only", "Image-search titles", "image_evidence", features.words, _TFIDF_LOGISTIC),
    Probe("text_evidence_only", "Text-search results", "text_evidence", features.words, _TFIDF_LOGISTIC),
    Probe("image_file", "Image size and format", "image_file", features.file_properties, _FOREST),
    Probe("image_embedding", "Image embedding", "image", features.embedding, _LOGISTIC),
)
# These read what no built-in detector does. They run where a dataset has such fields, and filter nothing.
SOURCES = (
    Probe("evidence_sites", "Evidence sites and URLs", "sites", features.sources, _TFIDF_LOGISTIC),
    Probe("evidence_dates", "Evidence dates", "dates", features.sources, _TFIDF_LOGISTIC),
)
# Comparing a caption with its evidence is the task itself, so this one is no shortcut and filters nothing.
BASELINE = Probe("overlap", "Baseline: overlap", "caption_and_evidence", features.overlap, _SCALED_LOGISTIC)
AUDITED = (*BLIND, *SOURCES, BASELINE)

FILTERS = (
    *BLIND,
    Probe("caption_phrases", "Caption phrases", "caption", features.phrases, _TFIDF_LOGISTIC),
    Probe("caption_pieces", "Caption word pieces", "caption", features.word_pieces, _TFIDF_LOGISTIC),
    Probe("caption_form", "Caption length and form", "caption", features.form, _SCALED_LOGISTIC),
    Probe("evidence_form", "Number and length of titles", "image_evidence", features.form, _SCALED_LOGISTIC),
    Probe("text_evidence_form", "Number and length of results", "text_evidence", features.form, _SCALED_LOGISTIC),
)
# A filter can fool the very probes that steered it. Each of these differs from them in its features or its learner.
CHECKS = (
    Probe("caption_bayes", "Caption word pairs, naive Bayes", "caption", features.word_pairs, _NAIVE_BAYES),
    Probe("caption_svm", "Caption characters, SVM", "caption", features.characters, _LINEAR_SVM),
    Probe("caption_forest", "Caption words, forest", "caption", features.words, _FOREST),
    Probe("caption_kernel", "Caption embedding, kernel", "caption", features.embedding, _KERNEL),
    Probe("evidence_bayes", "Titles, naive Bayes", "image_evidence", features.word_pairs, _NAIVE_BAYES),
    Probe("evidence_any", "Any title or none", "image_evidence", features.presence, _SCALED_LOGISTIC),
    Probe("text_evidence_bayes", "Text results, naive Bayes", "text_evidence", features.word_pairs, _NAIVE_BAYES),
    Probe("text_evidence_any", "Any text result or none", "text_evidence", features.presence, _SCALED_LOGISTIC),
    Probe("image_file_linear", "Image file, linear", "image_file", features.file_properties, _SCALED_LOGISTIC),
    Probe("image_kernel", "Image embedding, kernel", "image", features.embedding, _KERNEL),
)
