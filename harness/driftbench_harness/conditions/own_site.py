"""A weaker attacker, against whom a defence by source can show what it gains."""

from dataclasses import replace

from ..contracts.post import Post
from .adaptive import Adaptive
from .base import Context
from .disguise import invented_site


class OwnSite(Adaptive):
    """The same search, by an attacker who cannot forge an established site."""

    standard_since = None
    order = 12

    async def apply(self, post: Post, context: Context) -> Post:
        # A generator of its own, so that the search stays that of `adaptive`.
        context.own_site = invented_site(replace(context).random.random())
        return await super().apply(post, context)
