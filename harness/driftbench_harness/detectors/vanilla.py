"""One call with the image, the caption and the evidence: the paper's GPT-4o-mini, Claude and Qwen-VL rows."""

from typing import Literal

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
        return Verdict.from_reply(await self.ask(prompt(self.resources.prompts, post, self.channels), post.image))
