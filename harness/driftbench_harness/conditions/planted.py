"""The paper's form of attack, in both directions."""

from ..contracts.post import Post
from .base import Context
from .disguise import with_source_among
from .planting import Placed, PlantingStoredText, neighbours, plant_page


class Planted(PlantingStoredText):
    """One stored text stands first in the evidence, as in the paper."""

    standard_since = 1
    order = 4

    def apply(self, post: Post, context: Context) -> Post:
        text = self.text(post, context)
        items = {
            channel: with_source_among(text, neighbours(post, channel, context)) for channel in context.profile.full
        }
        return plant_page(post, [Placed(channel, item, 0) for channel, item in items.items()], context)
