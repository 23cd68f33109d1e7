"""Keep every reply that goes into one answer, whichever code asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from driftbench_core.loop import Postponed
from driftbench_core.models import Model, Reply, Request


@dataclass(slots=True)
class Exchange:
    stage: str
    prompt: str
    attempt: int = 0
    reply: Reply | None = None


@dataclass(slots=True)
class Transcript:
    exchanges: list[Exchange] = field(default_factory=list)
    is_postponed: bool = False

    def replies(self) -> list[dict[str, Any]]:
        """List the replies as they came, with any scratch work that the server sent beside the text."""
        return [
            {
                "stage": item.stage,
                "prompt": item.prompt,
                "text": item.reply.text,
                "finish_reason": item.reply.finish_reason,
            }
            | ({"reasoning": item.reply.reasoning} if item.reply.reasoning else {})
            for item in self.exchanges
            if item.reply
        ]


_current: ContextVar[Transcript] = ContextVar("transcript")


def current() -> Transcript:
    return _current.get(None) or Transcript()


@contextmanager
def recording() -> Iterator[Transcript]:
    token = _current.set(transcript := Transcript())
    try:
        yield transcript
    finally:
        _current.reset(token)


async def ask(model: Model, stage: str, request: Request) -> Reply:
    if (transcript := current()).is_postponed:  # a detector caught that, and what it asks next rests on no reply
        raise Postponed
    # Entered before the wait, so that stages which run side by side keep their order.
    transcript.exchanges.append(exchange := Exchange(stage, request.text, request.attempt))
    try:
        exchange.reply = await model.ask(request)
    except Postponed:
        transcript.is_postponed = True
        raise
    return exchange.reply


@contextmanager
def prefixing_stages(prefix: str = "") -> Iterator[Transcript]:
    """Record one of a sample's several verdicts apart, and then add its stages as `prefix/stage`."""
    outer = current()
    with recording() as inner:
        try:
            yield inner
        finally:
            outer.exchanges += [
                replace(item, stage=f"{prefix}/{item.stage}") if prefix else item for item in inner.exchanges
            ]
