"""How far a variant's evidence has drifted from its original's: the degree, 1 to 5, of the paper's Figure 4."""

import unicodedata
from bisect import bisect
from collections.abc import Mapping, Sequence

from driftbench_core.data.rows import VariantSet

from ..contracts.post import Post

DEGREES = (1, 2, 3, 4, 5)
# Where degrees 2 to 5 begin. Other pages on the same story tend to lie at 0.6 to 0.9, unrelated ones beyond.
BANDS = (0.25, 0.6, 0.8, 0.9)


def distance(titles: Sequence[str], others: Sequence[str]) -> float:
    """One minus the Dice overlap of character 4-grams, which needs no tokenizer for any script."""
    if titles == others:
        return 0
    first, second = _grams(titles), _grams(others)
    return 1 - 2 * len(first & second) / (len(first) + len(second))


def degrees(family: VariantSet, stored: Mapping[str, Post]) -> dict[str, int]:
    """By variant id. The bands are fixed, so that degrees compare across datasets."""
    if not family.original:
        return {}
    before = stored[family.original.id].image_evidence
    titles = {row.id: stored[row.id].image_evidence for row in family.variants}
    found = {after: bisect(BANDS, distance(before, after)) + 1 for after in set(titles.values())}
    return {row_id: found[after] for row_id, after in titles.items()}


def _grams(titles: Sequence[str]) -> set[str]:
    texts = (unicodedata.normalize("NFKC", title).casefold() for title in titles)
    return {text[start : start + 4] for text in texts for start in range(max(len(text) - 3, 1))}
