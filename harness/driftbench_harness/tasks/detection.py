"""The paper's first task: accuracy on each setting and category, and the drop from the originals."""

from driftbench_core.rows import CATEGORIES, ORIGINALS, SETTINGS

from ..metrics import Ledger, Slice
from .base import Task


class Detection(Task):
    def score(self, ledger: Ledger) -> dict[str, Slice]:
        slices = {}
        for name, categories in (SETTINGS | {category: (category,) for category in CATEGORIES}).items():
            if all(ledger.outcomes("detection", [category]) for category in categories):
                outcomes = ledger.outcomes("detection", categories)
                pairs = [] if categories[0] in ORIGINALS.values() else ledger.with_original(outcomes)
                slices[name] = ledger.score(outcomes, pairs, one_class=name in CATEGORIES)
        return slices
