"""Encode one part of each post as a matrix. No label is read, so one matrix serves every fold."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from .embeddings import Embeddings
from .traits import Part, Traits

# Punctuation counts as words: original NewsCLIPpings captions have none, and rewritten ones do.
_TOKEN = re.compile(r"\w+|[^\w\s]")
_WORD = re.compile(r"\w+")
_CONTENT_WORD = re.compile(r"\w{3,}")


class Features(NamedTuple):
    matrix: Any  # sparse counts, or dense measurements
    names: Sequence[str] = ()  # of the columns, where they mean something to a reader


Encoder = Callable[[Sequence[Traits], Part, Embeddings], Features | None]  # None where the rows lack the part


def words(rows: Sequence[Traits], part: Part, _: Embeddings) -> Features | None:
    def tokens(row: Traits) -> list[str]:
        items = row.texts(part)
        terms = _TOKEN.findall(" ".join(items).lower())
        # The number of items is a word too: merely finding evidence can give the label away.
        return terms if part == "caption" else [f"(items found: {len(items)})", *terms]

    return _counts(rows, analyzer=tokens)


def sources(rows: Sequence[Traits], part: Part, _: Embeddings) -> Features | None:
    """Count each site, URL or date and its words, such as a year. How many a row has counts too."""

    def tokens(row: Traits) -> list[str]:
        values = [value.lower() for value in row.texts(part)]
        return [f"({part} given: {len(values)})", *values, *_WORD.findall(" ".join(values))]

    return _counts(rows, analyzer=tokens) if any(row.texts(part) for row in rows) else None


def _ngrams(**options: Any) -> Encoder:
    """Make an encoder that counts n-grams. `options` are those of `CountVectorizer`."""
    return lambda rows, part, _: _counts([" ".join(row.texts(part)) for row in rows], **options)


word_pairs = _ngrams(token_pattern=_TOKEN.pattern, ngram_range=(1, 2), binary=True)
word_pieces = _ngrams(analyzer="char_wb", ngram_range=(3, 4), min_df=3)
# These two keep the case, which shows a writer's habits.
phrases = _ngrams(token_pattern=_TOKEN.pattern, ngram_range=(1, 3), min_df=2, lowercase=False)
characters = _ngrams(analyzer="char", ngram_range=(2, 5), min_df=2, lowercase=False)


def form(rows: Sequence[Traits], part: Part, _: Embeddings) -> Features | None:
    def measure(items: Sequence[str]) -> dict[str, float]:
        text = " ".join(items)
        spaced = text.split()
        return {
            "has items": bool(items),
            "items": len(items),
            "characters": len(text),
            "words": len(spaced),
            "characters per word": len(text) / (len(spaced) or 1),
            "capitalised words": sum(word[0].isupper() for word in spaced),
            "digits": len(re.findall(r"\d", text)),
            "commas": text.count(","),
            "punctuation marks": len(re.findall(r"[^\w\s]", text)),
        }

    return _measurements([measure(row.texts(part)) for row in rows])


def presence(rows: Sequence[Traits], part: Part, _: Embeddings) -> Features | None:
    return _measurements([{"has items": bool(row.texts(part))} for row in rows])


def file_properties(rows: Sequence[Traits], part: Part, _: Embeddings) -> Features | None:
    files = [row.image_file for row in rows if row.image_file]
    return _measurements(files) if len(files) == len(rows) else None


def embedding(rows: Sequence[Traits], part: Part, embeddings: Embeddings) -> Features | None:
    vectors = embeddings.embed(rows, part)
    return None if vectors is None else Features(vectors.astype(float))


def overlap(rows: Sequence[Traits], part: Part, _: Embeddings) -> Features | None:
    """Measure the share of the caption's words in the best item and in any item, and whether there are items."""

    def measure(row: Traits) -> dict[str, float]:
        terms = set(_CONTENT_WORD.findall(row.caption.casefold())) - ENGLISH_STOP_WORDS
        shares: dict[str, float] = {}
        for name, items in [("title", row.image_evidence), ("passage", row.text_evidence)]:
            shared = [terms.intersection(_CONTENT_WORD.findall(item.casefold())) for item in items]
            shares[f"in the best {name}"] = max(map(len, shared), default=0) / (len(terms) or 1)
            shares[f"in any {name}"] = len(set().union(*shared)) / (len(terms) or 1)
            shares[f"has a {name}"] = bool(items)
        return shares

    return _measurements([measure(row) for row in rows])


def _counts(documents: Sequence[Any], **options: Any) -> Features | None:
    vectorizer = CountVectorizer(dtype=np.float64, **options)
    try:
        return Features(vectorizer.fit_transform(documents), vectorizer.get_feature_names_out())
    except ValueError:  # there is no term to count
        return None


def _measurements(rows: Sequence[Mapping[str, float]]) -> Features:
    return Features(np.array([list(row.values()) for row in rows], dtype=float), list(rows[0]))
