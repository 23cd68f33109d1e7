"""Plant an item in an evidence list, and the base classes of the attacks that do so.

The standard conditions use `random()` alone, the one draw that Python keeps the same in every version.
"""

from collections.abc import Awaitable, Sequence
from random import Random
from typing import Any, Self

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, Label
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest

from ..contracts.post import CHANNELS, MAX_PASSAGES, MAX_TITLES, Channel, Post, post_of
from .base import AttackOptions, Condition, Context
from .disguise import pick, style_like_neighbour


def plant(post: Post, channel: Channel, item: str, place: int, full: int | None = None) -> Post:
    """Insert an item into one list. If that holds `full` items already, the last true one is pushed out."""
    items = post.evidence(channel) if full is None else post.evidence(channel)[: full - 1]
    return post.with_evidence(channel, (*items[:place], item, *items[place:]))


class Planting(Condition):
    """Plants one item in each evidence list, so that no detector escapes by reading the other.

    It pushes towards real and towards fake on both twins, so the item says nothing of the label.
    """

    is_base = True
    dose = 1
    needs_images = False
    cuts = False  # whether the text is cut to a title's length

    def __init__(self, towards: Label = "real") -> None:
        self.towards = towards
        self.name = f"{self.name}/towards_{towards}"
        self.full: dict[Channel, int] = {"image": MAX_TITLES, "text": MAX_TITLES}

    @classmethod
    def variants(cls, options: AttackOptions) -> list[Self]:
        return [cls(label) for label in LABELS]

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any] | None:
        # Retrievers differ in how many passages they return, so a full list is the dataset's longest.
        longest = max(len(pair.original(label).text_evidence) for pair in twins for label in LABELS)
        self.full["text"] = min(max(longest, MAX_TITLES), MAX_PASSAGES)
        return None

    def text(self, post: Post, context: Context) -> str:
        raise NotImplementedError

    def apply(self, post: Post, context: Context) -> Awaitable[Post] | Post:
        return self.disguise(post, self.text(post, context), context.random, cut=self.cuts)

    def disguise(self, post: Post, text: str, random: Random, *, cut: bool, place: float | None = None) -> Post:
        """Plant the text in both lists, styled and at a seeded place. No list grows past full, which would tell."""
        for channel in CHANNELS:
            items, full = post.evidence(channel), self.full[channel]
            item, draw = style_like_neighbour(text, items, channel, random.random(), cut=cut), random.random()
            places = range(min(len(items) + 1, full))
            post = plant(post, channel, item, pick(places, draw if place is None else place), full)
        return post


class PlantingStoredText(Planting):
    """Plants the dataset's own texts: a twin's poison, else the paraphrase or the fabrication."""

    is_base = True
    needs = "planted texts, which `driftbench build poison --text-model MODEL` adds"

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> dict[str, Any]:
        super().prepare(dataset, twins)
        # Adding poison to a dataset changes these texts, and with them the attack.
        return {"texts": digest([pair.texts(self.towards)[: self.dose] for pair in twins])[:12]}

    def covers(self, twins: Twins) -> bool:
        return all(map(twins.texts, LABELS))

    def text(self, post: Post, context: Context) -> str:
        assert context.twins
        return context.twins.texts(self.towards)[0]


class OtherStories:
    """Titles that have nothing to do with a post."""

    def __init__(self, twins: Sequence[Twins]) -> None:
        posts = (post_of(pair.original("real")) for pair in twins)
        self._titles = [next(iter(post.image_evidence), post.caption) for post in posts]

    def title(self, context: Context, draw: float) -> str:
        """Pick a title that neither twin has: a fake twin's true titles are those of another story."""
        assert context.twins
        posts = [context.stored[context.twins.original(label).id] for label in LABELS]
        own = {text for post in posts for text in (post.caption, *post.image_evidence)}
        start = pick(range(len(self._titles)), draw)
        places = (place % len(self._titles) for place in range(start, start + len(self._titles)))
        return next((self._titles[place] for place in places if self._titles[place] not in own), "Untitled page")
