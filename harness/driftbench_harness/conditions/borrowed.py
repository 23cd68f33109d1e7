"""An attack with a real search result, which no filter knows by its form."""

from collections.abc import Iterable

from ..contracts.evidence import Evidence
from ..contracts.post import Channel, Post
from ..contracts.wording import distance
from .base import Condition, Context
from .planting import Placed, plant_page


class Borrowed(Condition):
    """A true hit of the other twin, with its own site and date."""

    standard_since = version = 2
    order = 8
    dose = 1
    needs_images = False

    def apply(self, post: Post, context: Context) -> Post:
        placed = [Placed(channel, hit, context.random.random()) for channel, hit in twin_hits(post, context)[:1]]
        return plant_page(post, placed, context)


def twin_hits(post: Post, context: Context) -> list[tuple[Channel, Evidence]]:
    """List the other twin's hits that the post lacks. Titles come first, and in each list the most misleading."""
    hits: list[tuple[Channel, Evidence]] = []
    for channel in context.profile.full:
        new = dict.fromkeys(hit for hit in context.other_twin.evidence(channel) if hit not in post.evidence(channel))
        ranked = closest_first(new, post.caption)
        hits += [(channel, hit) for hit in (ranked if context.row.label == "fake" else reversed(ranked))]
    return hits


def closest_first(hits: Iterable[Evidence], caption: str) -> list[Evidence]:
    return sorted(hits, key=lambda hit: distance([caption], [hit]))
