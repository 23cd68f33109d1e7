"""The paper's form of attack, in both directions."""

from ..contracts.post import CHANNELS, Post
from .base import Context
from .planting import PlantingStoredText, plant


def put_first(post: Post, text: str) -> Post:
    for channel in CHANNELS:
        post = plant(post, channel, text, 0)
    return post


class Planted(PlantingStoredText):
    """One stored text stands first in the evidence, as in the paper."""

    standard = True
    order = 4

    def apply(self, post: Post, context: Context) -> Post:
        return put_first(post, self.text(post, context))
