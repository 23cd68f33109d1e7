"""Wrong verdicts, each beside the post that it should be compared with."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Row, category_of, seed_of
from driftbench_core.files import digest

from ..contracts.post import Post, post_of
from ..contracts.sample import Outcome, read_samples
from ..run.results import SAMPLES, Run

MOST_SHOWN = 200  # with two thumbnails each, the page stays under 10 MB whatever the size of the run

Key = tuple[str, int]  # a row's id and the dose


class Side(NamedTuple):
    title: str
    outcome: Outcome
    explanation: str
    post: Post
    planted: frozenset[str]


class Failure(NamedTuple):
    kind: str
    row: Row
    sides: list[Side]


def failures(run: Run, outcomes: list[Outcome], dataset: Dataset) -> tuple[list[Failure], int]:
    """An even, seeded choice across kinds and categories, and the number of all wrong verdicts."""
    verdicts = {(o.id, o.dose): o for o in outcomes if o.is_verdict and o.status != "failed"}
    groups: dict[tuple[str, str], list[tuple[str, list[Key]]]] = defaultdict(list)
    wrong = sorted((key for key, outcome in verdicts.items() if not outcome.correct), key=digest)
    for key in wrong:
        row_id, dose = key
        before = (row_id if dose else seed_of(row_id), 0)
        keys = [before, key] if before != key and before in verdicts else [key]
        if len(keys) == 2 and verdicts[before].correct:
            kind = "Flipped by planted evidence" if dose else "Lost to the variation"
        else:
            kind = "Wrong both times" if len(keys) == 2 else "Wrong on its own"
        groups[kind, category_of(row_id)].append((kind, keys))
    chosen = list(
        islice(filter(None, chain.from_iterable(zip_longest(*(groups[k] for k in sorted(groups))))), MOST_SHOWN)
    )

    needed = {key for _, keys in chosen for key in keys}
    said = {
        (o.id, o.dose): text
        for o, text in read_samples(run.folder / SAMPLES)
        if (o.id, o.dose) in needed and o.task == verdicts[o.id, o.dose].task
    }
    rows = {
        row.id: replace(row, image=row.image and images.thumbnail(row.image, 360))
        for row in dataset.rows({key[0] for key in needed})
    }

    def side(key: Key, contaminated: bool) -> Side:
        row, dose = rows[key[0]], key[1]
        post = run.settings.attack.plant(row, dose) if dose and run.settings.attack else post_of(row)
        title = (
            (f"With {dose} planted" if dose else "Clean")
            if contaminated
            else "Variant"
            if row.parent_id
            else "Original"
        )
        return Side(f"{title}: {row.category}", verdicts[key], said[key], post, frozenset(row.poison[:dose]))

    return [
        Failure(kind, rows[keys[-1][0]], [side(key, keys[-1][1] > 0) for key in keys]) for kind, keys in chosen
    ], len(wrong)
