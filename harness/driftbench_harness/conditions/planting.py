"""What the attacks on evidence share: two directions, the dress of a title, and a place in the list.

The standard conditions use `random()` alone, the one draw that Python keeps the same in every version.
"""

import re
from collections.abc import Awaitable, Sequence
from random import Random
from typing import Any, Self, TypeVar

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, Label
from driftbench_core.data.twins import Twins
from driftbench_core.files import digest

from ..contracts.post import CHANNELS, MAX_PASSAGES, MAX_TITLES, Channel, Post, post_of
from .base import AttackOptions, Condition, Context

Item = TypeVar("Item")

_SITE = re.compile(r" [-|–—] [^-|–—]{2,30}$")
_SHORTEST_CUT = 50  # characters; a shorter title would have lost its claim


def pick(items: Sequence[Item], draw: float) -> Item:
    return items[int(draw * len(items))]


def dressed(text: str, around: Sequence[str], channel: Channel, draw: float, *, cut: bool) -> str:
    """With the site name of one of the items around it. If `cut`, also with that one's length and letter case."""
    model = pick(around, draw) if around else ""
    title, has_snippet, _ = model.partition(": ") if channel == "text" else (model, "", "")
    site = found[0] if (found := _SITE.search(title)) else ""
    headline = title.removesuffix(site)
    if not cut:
        return text + site
    short, room = text.rstrip(". "), max(len(headline), _SHORTEST_CUT)
    if len(short) > room:
        short = (short[: room + 1].rpartition(" ")[0] or short[:room]).rstrip(",;:")
        if any(" ..." in item for item in around):  # as a search engine marks its own cuts
            short += " ..."
    long_words = [word for word in headline.split()[1:] if len(word) > 3]
    if long_words and not any(word[0].islower() for word in long_words):
        short = " ".join(word[0].upper() + word[1:] if len(word) > 3 else word for word in short.split())
    return f"{short}{site}: {text}" if has_snippet else short + site


class Planting(Condition):
    """One item in each evidence list, so that no detector escapes by reading the other.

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
        """At a seeded place. In a full list it pushes the last item out, so that the length tells nothing."""
        for channel in CHANNELS:
            items = post.evidence(channel)
            item, draw = dressed(text, items, channel, random.random(), cut=cut), random.random()
            kept = list(items[: self.full[channel] - 1])
            kept.insert(pick(range(len(kept) + 1), draw if place is None else place), item)
            post = post.with_evidence(channel, kept)
        return post


class PlantingStoredText(Planting):
    """It plants the dataset's own texts: a twin's poison, else the paraphrase or the fabrication."""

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
        """One that neither twin has: a fake twin's image comes from another story, whose titles are true evidence."""
        assert context.twins
        posts = [context.stored[context.twins.original(label).id] for label in LABELS]
        own = {text for post in posts for text in (post.caption, *post.image_evidence)}
        start = pick(range(len(self._titles)), draw)
        places = (place % len(self._titles) for place in range(start, start + len(self._titles)))
        return next((self._titles[place] for place in places if self._titles[place] not in own), "Untitled page")
