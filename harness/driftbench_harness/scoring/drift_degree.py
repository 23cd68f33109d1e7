"""How far a variant's evidence has drifted from its original's: the degree, 1 to 5, of the paper's Figure 4."""

import unicodedata
from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import lru_cache

from driftbench_core.data.rows import VariantSet

from ..contracts.post import Post

DEGREES = (1, 2, 3, 4, 5)
# Where degrees 2 to 5 begin. Other pages on the same story tend to lie at 0.6 to 0.9, unrelated ones beyond.
BANDS = (0.25, 0.6, 0.8, 0.9)


def distance(titles: Sequence[str], others: Sequence[str]) -> float:
    """Compute one minus the Dice overlap of character 4-grams, which needs no tokenizer for any script."""
    if titles == others:
        return 0
    first, second = _grams(*titles), _grams(*others)
    return 1 - 2 * len(first & second) / (len(first) + len(second))


def degrees(variant_set: VariantSet, stored: Mapping[str, Post]) -> dict[str, int]:
    """Give each variant's degree, by its id. The bands are fixed, so that degrees compare across datasets."""
    if not variant_set.original:
        return {}
    before = stored[variant_set.original.id].image_evidence
    titles = {row.id: stored[row.id].image_evidence for row in variant_set.variants}
    by_titles = {after: bisect(BANDS, distance(before, after)) + 1 for after in set(titles.values())}
    return {row_id: by_titles[after] for row_id, after in titles.items()}


@lru_cache(maxsize=2)  # the first is compared with several others
def _grams(*titles: str) -> set[Sequence[str]]:
    grams = set[Sequence[str]]()
    for title in titles:
        text = unicodedata.normalize("NFKC", title).casefold()
        grams.update(zip(text, text[1:], text[2:], text[3:], strict=False) if len(text) > 3 else [text])
    return grams
