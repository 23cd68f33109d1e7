"""The contract of a defence: it takes evidence out of a post, or reorders it, before a detector sees it."""

from collections.abc import Awaitable, Sequence
from typing import Any

from ..contracts.evidence import Evidence
from ..contracts.faults import result_of
from ..contracts.post import CHANNELS, Post
from ..resources import Resources
from ..user_code import snake_case


class Defence:
    """Removes or reorders evidence. Subclass it and write `keep`, or `apply` to see both lists at once."""

    name: str  # by default the class's, in snake case

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = snake_case(cls.__name__)

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def set_up(self) -> Awaitable[dict[str, Any] | None] | dict[str, Any] | None:
        """Open what it needs. What this returns, such as a revision, is recorded in the results."""
        return None

    def keep(self, items: tuple[Evidence, ...], post: Post) -> Awaitable[Sequence[str]] | Sequence[str]:
        """Return the items of one list that the detector may see, in the order in which it sees them."""
        raise NotImplementedError

    async def apply(self, post: Post) -> Post:
        defended = post
        for channel in CHANNELS:
            if items := post.evidence(channel):
                defended = defended.with_evidence(channel, await result_of(self.keep(items, post)))
        return defended
