"""The contract of a defence: it takes evidence out of a post, or reorders it, before a detector sees it."""

from collections.abc import Awaitable, Sequence
from operator import is_
from typing import Any

from driftbench_core.errors import DriftBenchError

from ..contracts.evidence import Evidence, places_in
from ..contracts.faults import result_of, stopping_run
from ..contracts.post import CHANNELS, Post
from ..contracts.sample import Removal
from ..resources import Resources
from ..user_code import snake_case, source_digest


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


class DefenceChain:
    """Applies defences in order. With none, a post passes as it is."""

    def __init__(self, kinds: Sequence[type[Defence]], resources: Resources) -> None:
        with stopping_run("Making the defences"):
            self.defences = [kind(resources) for kind in kinds]

    async def set_up(self) -> list[dict[str, Any]]:
        """Set up each defence, and describe it for the results."""
        described = []
        for defence in self.defences:
            source = source_digest(type(defence))
            with stopping_run(f"Setting up the defence {defence.name}"):
                identity = await result_of(defence.set_up()) or {}
            described.append({"name": defence.name, **({"source": source} if source else {}), **identity})
        return described

    async def apply(self, post: Post) -> tuple[Post, list[Removal]]:
        """Return the defended post and what was removed. Both hold the post's own records, whatever came back."""
        removed: list[Removal] = []
        for defence in self.defences:
            defended = await result_of(defence.apply(post))
            if not isinstance(defended, Post) or (defended.caption, defended.image) != (post.caption, post.image):
                raise _overstepped(defence)
            for channel in CHANNELS:
                items, kept = post.evidence(channel), tuple(defended.evidence(channel))
                if len(kept) == len(items) and all(map(is_, kept, items, strict=True)):
                    continue
                places = [place for place in places_in(items, kept) if place is not None]
                if len(places) < len(kept):
                    raise _overstepped(defence)
                gone = (item for place, item in enumerate(items) if place not in places)
                for item in sorted(gone, key=items.index):  # copies of a text are listed together
                    removed.append({"defence": defence.name, "channel": channel, "item": item})
                post = post.with_evidence(channel, [items[place] for place in places])
        return post, removed


def _overstepped(defence: Defence) -> DriftBenchError:
    return DriftBenchError(f"The defence {defence.name} may only remove or reorder a post's evidence.")
