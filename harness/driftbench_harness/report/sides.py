"""Samples with their posts as they were shown, small enough for a page."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Row

from ..contracts.changes import THUMBNAIL_SIDE, changed_post, planted_in
from ..contracts.post import Post, post_of
from ..contracts.sample import ORIGINAL
from ..run.results import SAMPLES, Run
from ..run.samples_file import StoredSample, read_samples

Key = tuple[str, str | None]  # a row's id and the condition


class Side(NamedTuple):
    title: str
    row: Row
    sample: StoredSample
    post: Post
    planted: frozenset[str]
    pushed_out: list[str]  # true items that the planted ones displaced


def sides(runs: Sequence[Run], keys: Collection[Key], dataset: Dataset) -> list[dict[Key, Side]]:
    """For each run, those of the keys that it has."""
    samples = [[one for one in read_samples(run.folder / SAMPLES) if one.outcome.key in keys] for run in runs]
    changes = (change for some in samples for one in some for change in (one.changes or {}).values())
    sources = {change["row"] for change in changes if "row" in change}
    thumbnail = cache(lambda image: images.thumbnail(image, THUMBNAIL_SIDE))
    rows: dict[str, Row] = {}
    for family in dataset.families({row_id for row_id, _ in keys} | sources):
        rows |= {row.id: replace(row, image=row.image and thumbnail(row.image)) for row in family.rows}
        thumbnail.cache_clear()
    stored = {row_id: post_of(row) for row_id, row in rows.items()}
    return [
        {one.outcome.key: _side(run, one, rows[one.outcome.id], stored) for one in some}
        for run, some in zip(runs, samples, strict=True)
    ]


def _side(run: Run, sample: StoredSample, row: Row, stored: Mapping[str, Post]) -> Side:
    outcome, changes = sample.outcome, sample.changes_made(run.settings.attack, row, stored)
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
    return Side(f"{title}: {row.category}", row, sample, post, planted_in(changes), pushed_out)
