"""Flaws that are counted, not learned: duplicates, and evidence from fact checkers."""

from collections.abc import Hashable, Sequence

import numpy as np

from driftbench_core.data.rows import LABELS

from .traits import Traits


def flaws(rows: Sequence[Traits]) -> dict[str, float]:
    """Shares of rows. A caption or image that a real and a fake row share by design is no duplicate."""

    def repeated(keys: Sequence[Hashable]) -> float:
        return (len(keys) - len(set(keys))) / len(rows)

    found = {
        "duplicate_posts": repeated([(row.caption, row.image) for row in rows if row.image]),
        "duplicate_captions": repeated([(row.label, row.caption) for row in rows]),
        "duplicate_images": repeated([(row.label, row.image) for row in rows if row.image]),
    }
    for label in LABELS:
        found[f"{label}_fact_checks"] = float(np.mean([row.fact_checked for row in rows if row.label == label]))
    return found
