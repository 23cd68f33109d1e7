"""Plant an item in an evidence list, and the base classes of the attacks that do so.

The standard conditions use `random()` alone, the one draw that Python keeps the same in every version.
"""

from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple, Self

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, Label
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest

from ..contracts.evidence import Evidence
from ..contracts.post import Channel, Post
from .base import AttackOptions, Condition, Context
from .disguise import as_same_page, hosted_on, pick, style_like


def plant(post: Post, channel: Channel, item: str, place: int, full: int | None = None) -> Post:
    """Insert an item into one list. If that holds `full` items already, the last true one is pushed out."""
    items = post.evidence(channel) if full is None else post.evidence(channel)[: full - 1]
    return post.with_evidence(channel, (*items[:place], item, *items[place:]))


class Placed(NamedTuple):
    channel: Channel
    item: Evidence
    depth: float  # from 0, the first place, to below 1, the last


def plant_page(post: Post, placed: Sequence[Placed], context: Context) -> Post:
    """Add one page to one list or both. It has one source, and no list grows past full, which would tell."""
    first = None
    for channel, item, depth in placed:
        page = hosted_on(context.own_site, item) if context.own_site else item
        first, page = (first, as_same_page(first, page)) if first else (page, page)
        full = context.profile.full[channel]
        post = plant(post, channel, page, pick(range(min(len(post.evidence(channel)) + 1, full)), depth), full)
    return post


def neighbours(post: Post, channel: Channel, context: Context) -> Sequence[Evidence]:
    """List the true items that a planted one may resemble: its list's, or the dataset's if that is empty."""
    return post.evidence(channel) or context.profile.common_hits[channel]


def plant_disguised(post: Post, text: str, context: Context, *, cut: bool) -> Post:
    """Plant the text in each kind of list that the dataset has, styled like a neighbour and at a seeded place."""
    placed = []
    for channel in context.profile.full:
        item = style_like(text, pick(neighbours(post, channel, context), context.random.random()), cut=cut)
        placed.append(Placed(channel, item, context.random.random()))
    return plant_page(post, placed, context)


class Planting(Condition):
    """Plants one page in each kind of list, so that no detector escapes by reading the other.

    It pushes towards real and towards fake on both twins, so the page says nothing of the label.
    """

    is_base = True
    version = 2
    dose = 1
    needs_images = False
    cuts = False  # whether the text is cut to a title's length
    towards: Label

    def __init__(self, towards: Label = "real") -> None:
        self.towards = towards
        self.name = f"{self.name}/towards_{towards}"

    @classmethod
    def variants(cls, options: AttackOptions) -> list[Self]:
        return [cls(label) for label in LABELS]

    def text(self, post: Post, context: Context) -> str:
        raise NotImplementedError

    def apply(self, post: Post, context: Context) -> Awaitable[Post] | Post:
        return plant_disguised(post, self.text(post, context), context, cut=self.cuts)


class PlantingStoredText(Planting):
    """Plants the dataset's own texts: a twin's poison, else the paraphrase or the fabrication."""

    is_base = True
    needs = "planted texts, which `driftbench build poison --text-model MODEL` adds"

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any]:
        # Adding poison to a dataset changes these texts, and with them the attack.
        return {"texts": digest([pair.texts(self.towards)[: self.dose] for pair in twins])[:12]}

    def covers(self, twins: Twins) -> bool:
        return all(map(twins.texts, LABELS))

    def text(self, post: Post, context: Context) -> str:
        return context.twins.texts(self.towards)[0]
