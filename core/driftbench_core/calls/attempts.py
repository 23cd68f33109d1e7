"""Run a piece of work, such as an article, whose calls may have to wait for hours or may not fit under the cap.

Work that waits for a batch is dropped, so that its images leave memory, and is run again from the cache.
"""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn

from .. import loop
from ..errors import DriftBenchError


class CapReached(loop.Postponed):
    """The cap has no room for a call."""


@dataclass
class _Attempt:
    answers: dict[Hashable, Callable[[], object]] = field(default_factory=dict)  # each with what counts it as used
    waits: dict[asyncio.Future[None], str] = field(default_factory=dict)  # each with its call's key
    is_capped: bool = False


@dataclass
class Finished[Result]:
    result: Result
    _attempt: _Attempt

    def count_usage(self) -> None:
        """Count the usage of every answer. Call this if the result is kept."""
        for count in self._attempt.answers.values():
            count()


_current: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


async def run_to_end[Result](work: Callable[[], Awaitable[Result]]) -> Finished[Result] | None:
    """Run the work until an attempt has all its answers. None if the cap is reached first.

    The attempt itself records what was postponed, since a user's code may catch the exception.
    """
    earlier = _Attempt()
    while True:
        _current.set(attempt := _Attempt())
        try:
            try:
                result = await work()
                if not (attempt.waits or attempt.is_capped):
                    return Finished(result, attempt)
            except loop.Postponed as postponed:
                traceback.clear_frames(postponed.__traceback__)  # a cycle through them would keep the images
                if not (attempt.waits or attempt.is_capped or isinstance(postponed, CapReached)):
                    raise DriftBenchError(
                        "--batch-api shows a post again once its replies are in, so a detector cannot keep a task "
                        "that asks a model from one post to the next. Ask again instead: replies are cached."
                    ) from None
            if not attempt.waits:
                return None
            _check_progress(earlier, attempt)
            async with loop.releasing_slots():
                await asyncio.wait(attempt.waits)
        finally:
            for wait in attempt.waits:
                wait.cancel()  # so that a call which nothing waits for is not sent
        earlier = attempt


def record_answer(answer: Hashable, count: Callable[[], object] = bool) -> None:
    """Have `count` called once the work that got this answer is kept."""
    if attempt := _current.get():
        attempt.answers[answer] = count
    else:
        count()


async def wait_or_postpone(key: str, done: asyncio.Future[None]) -> None:
    """Wait for a call. Within `run_to_end`, the work is dropped meanwhile."""
    if attempt := _current.get():
        attempt.waits[done] = key
        await loop.let_others_run()  # so that the calls beside this one join its batch
        raise loop.Postponed
    await done


def stop_at_cap() -> NoReturn:
    if attempt := _current.get():
        attempt.is_capped = True
    raise CapReached


def _check_progress(earlier: _Attempt, attempt: _Attempt) -> None:
    """Raise if work got no new answer and asks for other calls than before. It would be paid for without end."""
    awaited = set(earlier.waits.values())
    if awaited and attempt.answers.keys() <= earlier.answers.keys() and awaited.isdisjoint(attempt.waits.values()):
        raise DriftBenchError(
            "--batch-api needs the same prompts for the same post, and these changed from one round to the next. "
            "Seed whatever is random in the detector, its defences or the attacks, or drop --batch-api."
        )
