"""Judge each evidence item in isolation, then vote (after RobustRAG, Xiang et al., 2024).

A planted item is seen by one call only, so it changes no other vote. The lead of the winning label therefore bounds
what any k planted items can do.
"""

from collections.abc import Sequence
from dataclasses import replace

from driftbench_core import loop
from driftbench_core.models import Field

from ..contracts.post import MAX_PASSAGES, MAX_TITLES, Post
from ..contracts.verdict import VERDICT_FORM, Verdict
from .base import Refused
from .vanilla import Vanilla, prompt

_ITEM_FORM = (Field("label", ("real", "fake", "irrelevant")), Field("explanation"))
_VOTES_PER_ITEM = 2  # its own, and that of the true item which it may push out


class Guarded(Vanilla):
    name = "guarded"

    @property
    def most_calls(self) -> int:
        true_items = sum(MAX_TITLES if channel == "image" else MAX_PASSAGES for channel in self.channels)
        return 1 + true_items + self.resources.most_planted * len(self.channels)

    async def detect(self, post: Post) -> Verdict:
        calls = [self._vote(prompt(self.resources.prompts, post, ()), post, "prior", VERDICT_FORM)] + [
            self._vote(self.render("guarded_item", post, channel=channel, item=item), post, "item", _ITEM_FORM)
            for channel in self.channels
            for item in post.evidence(channel)
        ]
        prior, *votes = await loop.gather_or_cancel(calls)
        return aggregate(prior, votes, max(len(self.channels), 1))

    async def _vote(self, text: str, post: Post, stage: str, form: tuple[Field, ...]) -> Verdict:
        try:
            return self._verdict(await self.ask(text, post.image, stage=stage, form=form))
        except Refused as refusal:  # an abstention: otherwise one planted item could veto the verdict
            return Verdict(None, str(refusal), "refused")


def aggregate(prior: Verdict, votes: Sequence[Verdict], lists: int = 1) -> Verdict:
    """Take the majority of the items' votes. A tie goes to `prior`, the verdict that saw no evidence.

    A planted page may stand in each of the `lists` that are read.
    """
    real, fake = ([vote for vote in votes if vote.label == label] for label in ("real", "fake"))
    lead = abs(len(real) - len(fake))
    if not lead:
        return replace(prior, certified_against=0, probability=None)
    winner = max(real, fake, key=len)[0]
    tally = f"Of {len(votes)} evidence items, {len(real)} support the post and {len(fake)} go against it."
    spare = lead if prior.label == winner.label else lead - 1  # votes that it can lose
    return Verdict(winner.label, f"{tally} {winner.explanation}", certified_against=spare // (_VOTES_PER_ITEM * lists))
