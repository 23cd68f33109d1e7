"""Decide which requests use a service's prompt cache. Writing an image there costs extra; reading it is cheap."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from weakref import WeakValueDictionary

_KEPT_SECONDS = 25 * 60  # OpenAI keeps an entry for at least 30 minutes
_TURNS_TO_GATHER = 8  # of the event loop: enough for an article's other posts to reach their request

_more_follow: ContextVar[bool] = ContextVar("more_follow", default=False)


class CacheUse(Enum):
    NONE = auto()
    WRITE = auto()
    READ = auto()


@contextmanager
def reusing_images() -> Iterator[None]:
    """Say that the block shows an image again and again, in requests that do not overlap."""
    token = _more_follow.set(True)
    try:
        yield
    finally:
        _more_follow.reset(token)


@dataclass
class _Waiting:
    keys: set[str] = field(default_factory=set)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class PromptCache:
    """An image is written only if another request will read it. That one waits until the first is answered."""

    def __init__(self) -> None:
        self._written: dict[int, float] = {}  # when, by the image's hash
        self._waiting: WeakValueDictionary[int, _Waiting] = WeakValueDictionary()

    @asynccontextmanager
    async def sending(self, key: str, image: bytes) -> AsyncIterator[CacheUse]:
        waiting = self._waiting.setdefault(hash(image), _Waiting())
        waiting.keys.add(key)
        for _ in range(_TURNS_TO_GATHER):
            await asyncio.sleep(0)
        async with waiting.turn:
            waiting.keys.discard(key)
            is_written = time.monotonic() < self._written.get(hash(image), -_KEPT_SECONDS) + _KEPT_SECONDS
            if not is_written and (waiting.keys or _more_follow.get()):
                yield CacheUse.WRITE
                self._written[hash(image)] = time.monotonic()
                return
        yield CacheUse.READ if is_written else CacheUse.NONE
