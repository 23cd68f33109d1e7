"""The contract of a defence: it takes evidence out of a post, or reorders it, before a detector sees it."""

from collections import Counter
from collections.abc import Awaitable, Sequence
from typing import Any

from driftbench_core.errors import DriftBenchError

from ..contracts.faults import result_of, stopping_run
from ..contracts.post import CHANNELS, Post
from ..contracts.sample import Removal
from ..resources import Resources
from ..user_code import snake_case, source_digest


class Defence:
    """Subclass this and write `keep`, or `apply` to see both evidence lists at once."""

    name: str  # by default the class's, in snake case

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = snake_case(cls.__name__)

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def set_up(self) -> Awaitable[dict[str, Any] | None] | dict[str, Any] | None:
        """Open what it needs. What this returns, such as a revision, is recorded in the results."""
        return None

    def keep(self, items: tuple[str, ...], post: Post) -> Awaitable[Sequence[str]] | Sequence[str]:
        """The items of one evidence list that the detector may see, in the order in which it sees them."""
        raise NotImplementedError

    async def apply(self, post: Post) -> Post:
        defended = post
        for channel in CHANNELS:
            if items := post.evidence(channel):
                defended = defended.with_evidence(channel, await result_of(self.keep(items, post)))
        return defended


class Chain:
    """Defences in the order in which they apply. With none, a post passes as it is."""

    def __init__(self, kinds: Sequence[type[Defence]], resources: Resources) -> None:
        with stopping_run("Making the defences"):
            self.defences = [kind(resources) for kind in kinds]

    async def set_up(self) -> list[dict[str, Any]]:
        """The defences as the results describe them."""
        described = []
        for defence in self.defences:
            source = source_digest(type(defence))
            with stopping_run(f"Setting up the defence {defence.name}"):
                found = await result_of(defence.set_up()) or {}
            described.append({"name": defence.name, **({"source": source} if source else {}), **found})
        return described

    async def apply(self, post: Post) -> tuple[Post, list[Removal]]:
        removed: list[Removal] = []
        for defence in self.defences:
            before, post = post, await result_of(defence.apply(post))
            if not _only_removes(before, post):
                raise DriftBenchError(f"The defence {defence.name} may only remove or reorder a post's evidence.")
            for channel in CHANNELS:
                post = post.with_evidence(channel, post.evidence(channel))  # as tuples, if they came as lists
                gone = Counter(before.evidence(channel)) - Counter(post.evidence(channel))
                removed += [{"defence": defence.name, "channel": channel, "item": item} for item in gone.elements()]
        return post, removed


def _only_removes(before: Post, after: object) -> bool:
    return (
        isinstance(after, Post)
        and (after.caption, after.image) == (before.caption, before.image)
        and all(Counter(after.evidence(channel)) <= Counter(before.evidence(channel)) for channel in CHANNELS)
    )
