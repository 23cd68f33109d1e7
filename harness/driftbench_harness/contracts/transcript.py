"""Keep every reply that goes into one answer, whichever code asks for it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from driftbench_core.calls.failures import Unpaid
from driftbench_core.models import Model, Reply, Request


@dataclass(slots=True)
class Exchange:
    stage: str
    prompt: str
    attempt: int = 0
    reply: Reply | None = None
    unpaid: Unpaid | None = None  # why it was not sent


@dataclass(slots=True)
class Transcript:
    exchanges: list[Exchange] = field(default_factory=list)
    waiting: dict[object, Unpaid] = field(default_factory=dict)  # by the task that waits for a batch

    def replies(self) -> list[dict[str, Any]]:
        """As they came, with any scratch work that the server sent beside the text."""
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
    return _current.get(Transcript())


@contextmanager
def recording() -> Iterator[Transcript]:
    token = _current.set(transcript := Transcript())
    try:
        yield transcript
    finally:
        _current.reset(token)


async def ask(model: Model, stage: str, request: Request) -> Reply:
    transcript, task = current(), asyncio.current_task()
    if task in transcript.waiting:  # a detector took the wait for a failure, and its fallback must not be paid for
        raise transcript.waiting[task]
    # Entered before the wait, so that stages which run side by side keep their order.
    exchange = Exchange(stage, request.text, request.attempt)
    transcript.exchanges.append(exchange)
    try:
        exchange.reply = await model.ask(request)
    except Unpaid as unpaid:
        exchange.unpaid = unpaid
        if model.batches:
            transcript.waiting[task] = unpaid
        raise
    return exchange.reply


@contextmanager
def prefixing_stages(prefix: str) -> Iterator[None]:
    """For several verdicts within one sample. The block's stages are recorded as `prefix/stage`."""
    outer = current()
    with recording() as inner:
        try:
            yield
        finally:
            outer.exchanges += [replace(item, stage=f"{prefix}/{item.stage}") for item in inner.exchanges]
