"""Wrong verdicts, each beside the post that it should be compared with."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Row, category_of, seed_of
from driftbench_core.files import digest

from ..contracts.changes import THUMBNAIL_SIDE, changed_post, planted_in
from ..contracts.post import Post, post_of
from ..contracts.sample import ORIGINAL, Outcome, Removal
from ..run import version_1
from ..run.results import SAMPLES, Run
from ..run.samples_file import StoredSample, read_samples

MOST_SHOWN = 200  # with two thumbnails each, the page stays under 10 MB whatever the size of the run

Key = tuple[str, str | None]  # a row's id and the condition


class Side(NamedTuple):
    title: str
    outcome: Outcome
    explanation: str
    post: Post
    planted: frozenset[str]
    pushed_out: list[str]  # true items that the planted ones displaced
    removed: list[Removal]  # by the defences


class Failure(NamedTuple):
    kind: str
    row: Row
    sides: list[Side]


def failures(run: Run, outcomes: list[Outcome], dataset: Dataset, most: int | None) -> tuple[list[Failure], int]:
    """At most `most` of them, and the number of all wrong verdicts."""
    chosen, wrong = _choose(outcomes, most)
    needed = {key for _, keys in chosen for key in keys}
    samples = {one.outcome.key: one for one in read_samples(run.folder / SAMPLES) if one.outcome.key in needed}
    sources = {change["row"] for one in samples.values() for change in (one.changes or {}).values() if "row" in change}
    thumbnail = cache(lambda image: images.thumbnail(image, THUMBNAIL_SIDE))
    rows: dict[str, Row] = {}
    for family in dataset.families({row_id for row_id, _ in needed} | sources):
        rows |= {row.id: replace(row, image=row.image and thumbnail(row.image)) for row in family.rows}
        thumbnail.cache_clear()
    stored = {row_id: post_of(row) for row_id, row in rows.items()}
    return [
        Failure(kind, rows[keys[-1][0]], [_side(run, samples[key], rows[key[0]], stored) for key in keys])
        for kind, keys in chosen
    ], wrong


def _choose(outcomes: list[Outcome], most: int | None) -> tuple[list[tuple[str, list[Key]]], int]:
    """An even, seeded choice across kinds and categories."""
    verdicts = {one.key: one for one in outcomes if one.condition and one.status != "failed"}
    groups: dict[tuple[str, str], list[tuple[str, list[Key]]]] = defaultdict(list)
    wrong = sorted((key for key, outcome in verdicts.items() if not outcome.correct), key=digest)
    for key in wrong:
        row_id, condition = key
        before = (seed_of(row_id) if condition == ORIGINAL else row_id, ORIGINAL)
        keys = [before, key] if before != key and before in verdicts else [key]
        if len(keys) == 1:
            kind = "Wrong on its own"
        elif not verdicts[before].correct:
            kind = "Wrong both times"
        elif condition == ORIGINAL:
            kind = "Lost to the variation"
        else:
            kind = f"Flipped under {str(condition).partition('/')[0]}"
        groups[kind, category_of(row_id)].append((kind, keys))
    in_turn = chain.from_iterable(zip_longest(*(groups[name] for name in sorted(groups))))
    return list(islice(filter(None, in_turn), most)), len(wrong)


def _side(run: Run, sample: StoredSample, row: Row, stored: Mapping[str, Post]) -> Side:
    outcome, explanation, changes, removed = sample
    if changes is None:
        changes = version_1.changes_of(run.settings.attack, outcome.condition, row, stored)
    post = changed_post(changes, row.id, stored)
    pushed_out = [
        item
        for part, change in changes.items()
        if "items" in change
        for item in getattr(stored[row.id], part)
        if item not in getattr(post, part)
    ]
    if outcome.condition != ORIGINAL:
        title = str(outcome.condition).replace("_", " ").replace("/", ", ")
    else:
        title = "Variant" if row.parent_id else "Original"
    return Side(f"{title}: {row.category}", outcome, explanation, post, planted_in(changes), pushed_out, removed)
