"""One call with the image, the caption and the evidence: the paper's GPT-4o-mini, Claude and Qwen-VL rows."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from driftbench_core.errors import DriftBenchError
from driftbench_core.models import Reply
from driftbench_prompts import Prompts

from ..contracts.post import Channel, Post
from ..contracts.verdict import Verdict
from .base import Detector, Options

CHANNELS: dict[str | None, tuple[Channel, ...]] = {
    "image": ("image",),
    "text": ("text",),
    "both": ("image", "text"),
    "none": (),
    None: (),  # what `evidence=none` gives on a command line
}


def prompt(prompts: Prompts, post: Post, channels: tuple[Channel, ...] = CHANNELS["image"]) -> str:
    return prompts.render(
        "vanilla",
        caption=post.caption,
        has_image=post.image is not None,
        titles=post.image_evidence if "image" in channels else None,
        passages=post.text_evidence if "text" in channels else None,
    )


class VanillaOptions(Options):
    evidence: Literal["image", "text", "both", "none"] | None = "image"
    threshold: float | None = Field(default=None, ge=0, le=1, exclude_if=lambda value: value is None)


class Vanilla(Detector):
    Options = VanillaOptions
    name: str = "vanilla"

    @property
    def most_calls(self) -> int:
        return 1

    @property
    def channels(self) -> tuple[Channel, ...]:
        return CHANNELS[self.options.evidence]

    async def detect(self, post: Post) -> Verdict:
        return self._verdict(await self.ask(prompt(self.resources.prompts, post, self.channels), post.image))

    def _verdict(self, reply: Reply) -> Verdict:
        """Read a reply. With a threshold, it is fake if its probability of fake is above that."""
        verdict = Verdict.from_reply(reply)
        if self.options.threshold is None or verdict.label is None:
            return verdict
        if verdict.probability is None:
            raise DriftBenchError("A threshold needs probabilities: use a local model, or --model_args logprobs=true.")
        return replace(verdict, label="fake" if verdict.probability > self.options.threshold else "real")
