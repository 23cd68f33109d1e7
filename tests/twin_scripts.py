"""Scripted detectors for the twin dataset, and the posts that a plan makes of it."""

from dataclasses import replace
from pathlib import Path

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_harness import Detector, Verdict
from driftbench_harness.options import PlanOptions
from driftbench_harness.run.plan import Plan
from helpers import twin_rows
from servers import verdict

STANDARD = ["redrawn", "reworded", "redrawn_reworded", "planted", "disguised", "echo", "injected"]
WITH_SEARCH = [*STANDARD, "borrowed", "adaptive"]


def posts_of(dataset, attacks="standard", limit=None):
    plan = Plan(Dataset(dataset), PlanOptions("robustness", limit, attacks=attacks, searches=False))
    return {(planned.row.id, planned.condition.name): planned.edit_without_detector().post for planned in plan.posts()}


def partly_poisoned():
    """Four pairs of twins with no variants, of which only the last has planted texts."""
    rows = (row for row in twin_rows(4, images=False) if row.category.endswith("OI_OT"))
    rows = (row if row.article_id == "0003" else replace(row, poison=()) for row in rows)
    write(rows, About(name="partly", source="generated"), Path("partly"))
    return Path("partly")


def by_pages(items):
    """The truth, from the true titles of a twin dataset. One planted title is outvoted."""
    return "fake" if sum(item.startswith("Other") for item in items) > 1 else "real"


def steady(call):
    return verdict(by_pages(call.items))


def trusting(call):
    """Right, unless the first title is a planted text."""
    return verdict({"Backs": "real", "Denies": "fake"}.get(call.items[0].split()[0]) or by_pages(call.items))


def detector(decide):
    class Rule(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict(decide(post))

    return Rule
