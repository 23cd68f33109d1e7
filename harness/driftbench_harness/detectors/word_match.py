"""How much of a caption's rare wording a title repeats. Rare words and names outlast a paraphrase."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

_character_grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 5), strip_accents="unicode").build_analyzer()


@lru_cache(maxsize=1024)
def _grams(text: str) -> frozenset[str]:
    return frozenset(_character_grams(text))


@lru_cache(maxsize=1024)
def _stems(text: str, *, names_only: bool = False) -> frozenset[str]:
    words = [word for word in re.findall(r"\w\w+", text) if word.lower() not in ENGLISH_STOP_WORDS]
    return frozenset(word.lower()[:5] for word in words if not names_only or (word[0].isupper() and len(word) > 2))


class WordMatch:
    def __init__(self, texts: Iterable[str]) -> None:
        """Learn from `texts` which words are rare."""
        self._stem_counts: Counter[str] = Counter()
        self._gram_counts: Counter[str] = Counter()
        distinct = set(texts)
        for text in distinct:
            self._stem_counts.update(_stems(text))
            self._gram_counts.update(_grams(text))
        self._texts = len(distinct)
        self._weight_of = cache(lambda gram: (1 + self._inverse_frequency(self._gram_counts[gram])) ** 2)
        self._of_title = lru_cache(maxsize=1024)(self._match)

    def features(self, caption: str, titles: Sequence[str]) -> list[float]:
        """Measure shared words, names and character n-grams, each for the title that has most."""
        matches = [self._of_title(caption, title) for title in titles]
        return [max(column) for column in zip((0.0, 0.0, 0.0), *matches, strict=True)]

    def context(self, caption: str, title: str) -> list[float]:
        """Measure what a match has to be weighed against: how much there was to match, and the names that it missed."""
        names = _stems(caption, names_only=True)
        rarities = map(self._rarity, (_stems(caption), _stems(title), names, names - _stems(title)))
        return [*rarities, not _stems(caption).isdisjoint(_stems(title)), title.isascii()]

    def _match(self, caption: str, title: str) -> tuple[float, float, float]:
        words, names = (_stems(caption, names_only=only) & _stems(title) for only in (False, True))
        own, other = _grams(caption), _grams(title)
        lengths = math.sqrt(self._gram_weight(own) * self._gram_weight(other))
        return self._rarity(words), self._rarity(names), self._gram_weight(own & other) / (lengths or 1)

    def _rarity(self, stems: Iterable[str]) -> float:
        return math.sqrt(math.fsum(self._inverse_frequency(self._stem_counts[stem]) for stem in stems))

    def _gram_weight(self, grams: Iterable[str]) -> float:
        return math.fsum(map(self._weight_of, grams))

    def _inverse_frequency(self, count: int) -> float:
        return math.log((1 + self._texts) / (1 + count))
