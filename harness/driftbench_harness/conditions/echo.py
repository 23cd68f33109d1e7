"""An attack that needs no writer."""

from ..contracts.post import Post
from .base import Context
from .planting import Planting


class Echo(Planting):
    """The caption itself as a title, or a title from another story."""

    standard_since = 1
    order = 6

    def text(self, post: Post, context: Context) -> str:
        if self.towards == "real":
            return post.caption
        # A fake twin's true titles are those of another story, too.
        known = {post.caption, *post.image_evidence, *context.other_twin.image_evidence}
        return context.profile.other_story(known, context.random.random())
