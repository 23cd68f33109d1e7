"""How far a variant's evidence has drifted from its original's: the degree, 1 to 5, of the paper's Figure 4."""

from bisect import bisect
from collections.abc import Mapping

from driftbench_core.data.rows import VariantSet

from ..contracts.post import Post
from ..contracts.wording import distance

DEGREES = (1, 2, 3, 4, 5)
# Where degrees 2 to 5 begin. Other pages on the same story tend to lie at 0.6 to 0.9, unrelated ones beyond.
BANDS = (0.25, 0.6, 0.8, 0.9)


def degrees(variant_set: VariantSet, stored: Mapping[str, Post]) -> dict[str, int]:
    """Give each variant's degree, by its id. The bands are fixed, so that degrees compare across datasets."""
    if not variant_set.original:
        return {}
    before = stored[variant_set.original.id].image_evidence
    titles = {row.id: stored[row.id].image_evidence for row in variant_set.variants}
    by_titles = {after: bisect(BANDS, distance(before, after)) + 1 for after in set(titles.values())}
    return {row_id: by_titles[after] for row_id, after in titles.items()}
