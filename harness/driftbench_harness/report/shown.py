"""Samples with their posts as they were shown, small enough for a page."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Row

from ..contracts.changes import THUMBNAIL_SIDE, EditedPost
from ..contracts.evidence import Evidence, places_in
from ..contracts.post import CHANNELS, Channel, Post, post_of
from ..contracts.sample import ORIGINAL, Removal
from ..run.results import SAMPLES, Run
from ..run.samples_file import StoredSample, read_samples
from .sections.common import condition_words

Key = tuple[str, str | None]  # a row's id and the condition


class ShownEvidence(NamedTuple):
    evidence: Evidence
    is_planted: bool = False
    removed_by: str | None = None  # a defence


class ShownSample(NamedTuple):
    title: str
    row: Row
    sample: StoredSample
    post: Post
    titles: list[ShownEvidence]
    passages: list[ShownEvidence]
    pushed_out: list[ShownEvidence]  # true items that the planted ones displaced


def read_shown(runs: Sequence[Run], keys: Collection[Key], dataset: Dataset) -> list[dict[Key, ShownSample]]:
    """Read each run's samples under these keys, with thumbnails for images."""
    by_run = [[sample for sample in read_samples(run.folder / SAMPLES) if sample.scored.key in keys] for run in runs]
    changes = (change for samples in by_run for sample in samples for change in (sample.changes or {}).values())
    sources = {change["row"] for change in changes if "row" in change}
    thumbnail = cache(lambda image: images.thumbnail(image, THUMBNAIL_SIDE))
    rows: dict[str, Row] = {}
    for variant_set in dataset.variant_sets({row_id for row_id, _ in keys} | sources):
        rows |= {row.id: replace(row, image=row.image and thumbnail(row.image)) for row in variant_set.rows}
        thumbnail.cache_clear()
    stored = {row_id: post_of(row) for row_id, row in rows.items()}
    return [
        {sample.scored.key: _shown_sample(run, sample, rows[sample.scored.id], stored) for sample in samples}
        for run, samples in zip(runs, by_run, strict=True)
    ]


def _shown_sample(run: Run, sample: StoredSample, row: Row, stored: Mapping[str, Post]) -> ShownSample:
    condition, shown = sample.scored.condition, sample.shown(run.settings.attack, row, stored)
    stored_title = "Variant" if row.parent_id else "Original"
    title = stored_title if condition == ORIGINAL else condition_words(str(condition))
    titles, passages = (_items(shown, channel, sample.removed) for channel in CHANNELS)
    pushed_out = [ShownEvidence(evidence) for evidence in shown.pushed_out(stored[row.id])]
    return ShownSample(f"{title}: {row.category}", row, sample, shown.post, titles, passages, pushed_out)


def _items(shown: EditedPost, channel: Channel, removed: Sequence[Removal]) -> list[ShownEvidence]:
    planted = set(map(id, shown.planted(channel)))
    removals = [removal for removal in removed if removal["channel"] == channel]
    # A sample keeps only the text of a removed item. Of equal texts the last is taken, as `duplicates` does.
    backwards = shown.post.evidence(channel)[::-1]
    places = places_in(backwards, [removal["item"] for removal in removals])
    defences = {place: removal["defence"] for place, removal in zip(places, removals, strict=True)}
    return [ShownEvidence(item, id(item) in planted, defences.get(place)) for place, item in enumerate(backwards)][::-1]
