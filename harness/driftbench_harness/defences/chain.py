"""Put a run's defences between a post and its detector."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from operator import is_
from typing import Any

from driftbench_core import loop
from driftbench_core.errors import DriftBenchError
from driftbench_core.limits import MAX_DOSE

from ..contracts.corroboration import VOTES, corroborate, single_item_posts
from ..contracts.evidence import places_in
from ..contracts.faults import result_of, stopping_run
from ..contracts.post import CHANNELS, Channel, Post, key_of
from ..contracts.sample import Removal
from ..contracts.verdict import Verdict
from ..resources import Resources
from ..user_code import source_digest
from .base import Defence
from .corroboration import Corroboration
from .no_evidence import NoEvidence


class DefenceChain:
    """Applies defences in order. With none, a post passes as it is."""

    def __init__(self, kinds: Sequence[type[Defence]], resources: Resources, channels: Sequence[Channel]) -> None:
        """Make the defences for a detector that reads these `channels`."""
        with stopping_run("Making the defences"):
            self.defences = [kind(resources) for kind in kinds]
        self.filters = [defence for defence in self.defences if type(defence) is not Corroboration]
        self.votes = VOTES if Corroboration in kinds else 1  # the most posts that the detector is shown for one
        # Passages are found by the caption, so they speak for both twins alike.
        self._voting_list: Channel = "image" if "image" in channels else "text"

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
        for defence in self.filters:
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

    def parts(self, post: Post) -> list[Post]:
        """List the posts that the detector is shown for a defended one."""
        return single_item_posts(post, self._voting_list) if self.votes > 1 else [post]

    async def decide(self, post: Post, detect: Callable[[Post], Awaitable[Verdict]]) -> Verdict:
        """Get the verdict on a defended post, with the certificate that holds behind these defences."""
        if self.votes == 1:
            verdict = await detect(post)
        else:
            parts = self.parts(post)
            keys = list(map(key_of, parts))
            distinct = dict(zip(keys, parts, strict=True))
            votes = dict(zip(distinct, await loop.gather_or_cancel(map(detect, distinct.values())), strict=True))
            verdict = corroborate([votes[key] for key in keys])
        if not self.filters:
            return verdict
        # A planted item can change which true ones a filter removes, which voids any bound, unless it removes all.
        return replace(verdict, certified_against=MAX_DOSE if type(self.filters[-1]) is NoEvidence else None)


def _overstepped(defence: Defence) -> DriftBenchError:
    return DriftBenchError(f"The defence {defence.name} may only remove or reorder a post's evidence.")
