"""Decide which requests use a service's prompt cache. Writing an image there costs extra; reading it is cheap."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from weakref import WeakValueDictionary

from ..loop import let_others_run
from .chat import Request, image_first, parts_of

_KEPT_SECONDS = 25 * 60  # OpenAI keeps an entry for at least 30 minutes
_READS_TO_BREAK_EVEN, _UNCONDITIONAL_WRITES = 0.3, 8  # a write costs a quarter more, and a read nine tenths less

_more_follow: ContextVar[bool] = ContextVar("more_follow", default=False)


class CacheUse(Enum):
    NONE = auto()
    WRITE = auto()
    READ = auto()


@contextmanager
def reusing_images() -> Iterator[None]:
    """Declare that the block may show an image again. Images are then cached for as long as that saves money."""
    token = _more_follow.set(True)
    try:
        yield
    finally:
        _more_follow.reset(token)


@dataclass
class _Waiting:
    keys: set[str] = field(default_factory=set)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def _prefix_hash(request: Request) -> int:
    """Hash all that the model reads up to the end of the first image. Requests share an entry only if this is equal."""
    read: list[object] = [request.tools]
    for message in map(image_first, request.messages):
        read.append(message | {"content": None})
        for part in parts_of(message):
            if part["type"] == "image":
                return hash((repr(read), part["image"]))
            read.append(part)
    raise ValueError("the request has no image")


class PromptCache:
    """Writes an image to the prompt cache only if another request will read it. That one waits for the first."""

    def __init__(self) -> None:
        self._written: dict[int, float] = {}  # when, by the prefix's hash
        self._reads = 0
        self._waiting: WeakValueDictionary[int, _Waiting] = WeakValueDictionary()

    @asynccontextmanager
    async def sending(self, key: str, request: Request) -> AsyncIterator[CacheUse]:
        prefix = _prefix_hash(request)
        waiting = self._waiting.setdefault(prefix, _Waiting())
        waiting.keys.add(key)
        await let_others_run()
        async with waiting.lock:
            waiting.keys.discard(key)
            is_written = time.monotonic() < self._written.get(prefix, -_KEPT_SECONDS) + _KEPT_SECONDS
            self._reads += is_written
            has_paid_off = self._reads >= _READS_TO_BREAK_EVEN * (len(self._written) - _UNCONDITIONAL_WRITES)
            if not is_written and (waiting.keys or (_more_follow.get() and has_paid_off)):
                yield CacheUse.WRITE
                self._written[prefix] = time.monotonic()
                return
        yield CacheUse.READ if is_written else CacheUse.NONE
