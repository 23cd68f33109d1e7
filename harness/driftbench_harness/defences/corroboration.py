"""The standard defence, which bounds what one item can do instead of trying to recognise it."""

from ..contracts.post import Post
from .base import Defence


class Corroboration(Defence):
    """Shows the detector each of five items alone. The post is real only if two of those verdicts say so."""

    async def apply(self, post: Post) -> Post:
        """Remove nothing: the chain splits the post, after all the other defences."""
        return post
