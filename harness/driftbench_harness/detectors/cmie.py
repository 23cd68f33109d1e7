"""CMIE (Li et al., 2025): how image and caption coexist, how each title bears on that, then the decision."""

from collections.abc import Callable

from driftbench_core.models import Field, Reply
from driftbench_core.models.json_reply import last_object

from ..contracts.post import Post
from ..contracts.verdict import VERDICT_FORM, Verdict
from .base import Detector, answer_text

ATTEMPTS = 5
_SCORES = tuple(range(11))


class Cmie(Detector):
    name = "CMIE"
    channels = ("image",)
    most_calls = 3

    async def detect(self, post: Post) -> Verdict:
        titles = post.image_evidence
        if not titles:
            return Verdict.from_reply(await self._stage("direct", post, VERDICT_FORM, _has_label))

        coexistence = await self._stage("coexistence", post, (Field("score", _SCORES), Field("explanation")), _is_json)
        if not _is_json(coexistence):
            return Verdict.unreadable(coexistence)
        values = {"titles": titles, "coexistence": answer_text(coexistence)}

        form = (Field("points"), *(Field(f"score_{number + 1}", _SCORES) for number in range(len(titles))))
        association = await self._stage("association", post, form, _is_json, **values)
        if not _is_json(association):
            return Verdict.unreadable(association)

        decision = await self._stage(
            "decision", post, VERDICT_FORM, _has_label, association=answer_text(association), **values
        )
        return Verdict.from_reply(decision)

    async def _stage(
        self, stage: str, post: Post, form: tuple[Field, ...], readable: Callable[[Reply], bool], **values: object
    ) -> Reply:
        """Ask until a reply is readable, and return the last reply."""
        prompt = self.render(f"cmie_{stage}", post, **values)
        for attempt in range(ATTEMPTS):
            if readable(reply := await self.ask(prompt, post.image, stage=stage, form=form, attempt=attempt)):
                break
        return reply


def _is_json(reply: Reply) -> bool:
    return bool(last_object(reply))


def _has_label(reply: Reply) -> bool:
    return Verdict.from_reply(reply).label is not None
