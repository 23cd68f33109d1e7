"""Compose the reworded fake posts, which the paper lacks: a fake post with the paraphrase of its real twin.

They are written for users of `load_dataset`. The harness composes the same rows as it reads.
"""

from collections.abc import Iterator

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Row, category_of, seed_of
from driftbench_core.data.twins import Twins, twin_ids

_PARAPHRASED = {"R_OI_DT", "R_DI_DT"}
_FABRICATED = {"F_OI_FT", "F_FI_FT"}


def composed_rows(dataset: Dataset) -> Iterator[Row]:
    """Yield the rows of F_OI_DT and F_DI_DT, reading one article at a time."""
    if not _PARAPHRASED & dataset.manifest.counts.keys():
        return
    twins = twin_ids(dataset)
    originals = {*twins, *twins.values()}
    ids = {
        row_id for row_id in dataset.articles if seed_of(row_id) in originals and category_of(row_id) not in _FABRICATED
    }
    for article in dataset.by_article(ids):
        for pair in Twins.within(article, twins):
            for redrawn in (False, True):
                if row := pair.varied("fake", redrawn=redrawn, reworded=True):
                    yield row
