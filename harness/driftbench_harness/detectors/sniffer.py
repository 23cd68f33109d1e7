"""SNIFFER (Qi et al., 2024): an internal check of the image, an external check of the titles, then both."""

import re
from typing import Any

from pydantic import model_validator

from driftbench_core.models import Field, ModelSpec, Reply

from ..contracts.post import Post
from ..contracts.verdict import Verdict
from .base import Detector, Options, answer_text

# The tuned weights answer in their own words, whatever the prompt asks for.
_USED = re.compile(r"(?:yes|no)?\W*the image is (?P<how>rightly|correctly|wrongly|incorrectly) used\b", re.I)


class SnifferOptions(Options):
    internal_model: str | None = None
    internal_base_url: str | None = None
    tuned: bool = False  # only the user can know that a server holds the authors' weights

    @model_validator(mode="after")
    def _needs_the_model(self) -> SnifferOptions:
        if (self.tuned or self.internal_base_url) and not self.internal_model:
            raise ValueError("tuned and internal_base_url need internal_model")
        return self


class Sniffer(Detector):
    Options = SnifferOptions
    channels = ("image",)
    most_calls = 3

    @property
    def name(self) -> str:
        return "SNIFFER" if self.options.tuned else "SNIFFER-style"

    async def set_up(self) -> dict[str, Any] | None:
        if self.options.internal_model:
            await self.resources.open(
                "internal", ModelSpec.parse(self.options.internal_model, self.options.internal_base_url)
            )
        return None

    async def detect(self, post: Post) -> Verdict:
        role = "internal" if self.options.internal_model else "model"
        internal = await self.ask(self.render("sniffer_internal", post), post.image, stage="internal", role=role)
        if not post.image_evidence:
            return _verdict(internal)
        prompt = self.render("sniffer_external", post, titles=post.image_evidence)
        external = await self.ask(
            prompt, stage="external", form=(Field("supported", ("yes", "no")), Field("explanation"))
        )
        prompt = self.render("sniffer_combine", post, internal=answer_text(internal), external=answer_text(external))
        return _verdict(await self.ask(prompt, stage="combine"))


def _verdict(reply: Reply) -> Verdict:
    verdict = Verdict.from_reply(reply)
    if verdict.label is None and (used := _USED.match(answer_text(reply))):
        return Verdict("real" if used["how"].lower() in ("rightly", "correctly") else "fake", answer_text(reply))
    return verdict
