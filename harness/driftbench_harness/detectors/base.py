"""The contract between a detector and the runner."""

from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from driftbench_core.data.rows import Label
from driftbench_core.models import Field, Reply, Request
from driftbench_core.models.thinking import without_thinking

from ..contracts import transcript
from ..contracts.post import Channel, Post
from ..contracts.verdict import VERDICT_FORM, Verdict
from ..resources import Resources


class Refused(Exception):
    """The API marked a stage as refused. Unless the detector catches it, that is the verdict."""


def answer_text(reply: Reply) -> str:
    """Give a reply's text as a later stage should see it: without the model's thinking."""
    return without_thinking(reply.text)


class Options(BaseModel):
    """A detector's `--detector_args`."""

    model_config = ConfigDict(extra="forbid")


class Detector:
    """Gives a verdict on a post. Subclass it and write `detect`."""

    Options: ClassVar[type[Options]] = Options
    needs_model: ClassVar[bool] = True

    def __init__(self, resources: Resources, options: Any) -> None:
        self.resources = resources
        self.options = options

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def channels(self) -> tuple[Channel, ...]:
        """Name the evidence that it reads. An attack on any other is refused, since it would pass for robustness."""
        return ("image", "text")

    @property
    def most_calls(self) -> int | None:
        """Bound the model calls on one post, retries aside, for dry runs. None if not known."""
        return None

    @property
    def trains_on(self) -> Sequence[str]:
        """Name what `fit` is shown: "original", "variants", and attacks by name, such as "standard"."""
        return ("original",)

    async def set_up(self) -> dict[str, Any] | None:
        """Open what it needs. What this returns, such as a revision, is recorded in the results."""
        return None

    def fit(self, examples: Iterable[tuple[Post, Label]]) -> Awaitable[None] | None:
        """Learn from labelled posts. Each fold has its own instance, shown only the other folds' posts."""
        return None

    def detect(self, post: Post) -> Awaitable[Verdict] | Verdict:
        raise NotImplementedError

    async def ask(
        self,
        prompt: str,
        image: bytes | None = None,
        *,
        stage: str = "verdict",
        form: tuple[Field, ...] = VERDICT_FORM,
        attempt: int = 0,
        role: str = "model",
    ) -> Reply:
        """Make a cached model call, which samples.jsonl keeps under `stage`. Pass `form=()` for free text."""
        reply = await transcript.ask(self.resources.models[role], stage, Request(prompt, image, form, attempt))
        if reply.refused:
            raise Refused(reply.text)
        return reply

    def render(self, template: str, post: Post, **values: Any) -> str:
        return self.resources.prompts.render(template, caption=post.caption, has_image=post.image is not None, **values)
