"""Paid calls: made once, a few at a time, retried when that can help, and cached as they land."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import tenacity
from tqdm import tqdm

from .cache import Cache
from .errors import DriftBenchError

ATTEMPTS = 8
BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=8)
PATIENCE = 600.0  # seconds under a rate limit, with no answer to any call
# Once this many calls in a row have failed for good, each gets one attempt; at ten times as many, none. A few
# rows that always fail must not look like an outage.
OUTAGE = 20

Send = Callable[[], Awaitable[bytes]]


class CallFailed(Exception):
    """This call got no answer. Nothing is cached, and the other calls go on."""

    def __init__(self, message: str = "", wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # seconds, where the service named any


class Transient(CallFailed):
    """Worth another attempt."""


class Unreachable(Transient):
    """No connection was made."""


class RateLimited(CallFailed):
    """The service wants fewer calls."""


class Unpaid(CallFailed):
    """A dry run met a call that is not in the cache."""


def _delay(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "wait", None) or 0
    return max(BACKOFF(state), min(asked, PATIENCE))


class Caller:
    """The calls to one service. A `DriftBenchError` from any of them stops all that have not been sent."""

    def __init__(self, cache: Cache, concurrency: int, *, dry_run: bool = False) -> None:
        self.concurrency = concurrency
        self.dry_run = dry_run
        self.paid: set[str] = set()
        self.unpaid: set[str] = set()
        self._cache = cache
        self._slots = asyncio.Semaphore(concurrency)
        self._pending: dict[str, asyncio.Task[bytes]] = {}
        self._in_flight: set[str] = set()
        self._stop: DriftBenchError | None = None
        self._window = float(concurrency)  # calls allowed in flight; rate limits narrow it and answers widen it
        self._resume_at = 0.0
        self._limited_since = 0.0
        self._pauses = 0  # since the last answer
        self._given_up = 0  # likewise

    async def call(self, key: str, send: Send) -> bytes:
        if (stored := self._cache.get(key)) is not None:
            return stored
        if self.dry_run:
            self.unpaid.add(key)
            raise Unpaid
        if key not in self._pending:
            self._pending[key] = task = asyncio.create_task(self._pay(key, send))
            task.add_done_callback(lambda done: self._forget(key, done))
        # A caller that is cancelled must not take a paid reply with it.
        return await asyncio.shield(self._pending[key])

    async def drain(self) -> None:
        """Drop the calls that were not sent, and wait until the others are in the cache."""
        self._stop = self._stop or DriftBenchError("The run has stopped.")
        for key, task in self._pending.items():
            if key not in self._in_flight:
                task.cancel()
        if self._pending:
            _, slow = await asyncio.wait(self._pending.values(), timeout=1)
            if slow:
                tqdm.write(f"Saving {len(slow)} replies that are on their way. Ctrl-C abandons them.")
                await asyncio.wait(slow)

    def _forget(self, key: str, task: "asyncio.Task[Any]") -> None:
        del self._pending[key]
        if not task.cancelled():
            task.exception()  # seen, even when its caller has gone

    async def _pay(self, key: str, send: Send) -> bytes:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._is_worth_retrying),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_delay,
            reraise=True,
        )
        try:
            async for attempt in retrying:
                with attempt:
                    value = await self._attempt(key, send, attempt.retry_state.attempt_number)
            return value
        except Transient:
            self._given_up += 1
            raise

    def _is_worth_retrying(self, error: BaseException) -> bool:
        return isinstance(error, Transient) and not self._stop and self._given_up < OUTAGE

    async def _attempt(self, key: str, send: Send, attempt: int) -> bytes:
        async with self._slots:
            try:
                return await self._send_when_allowed(key, send)
            except DriftBenchError as error:
                self._stop = self._stop or error
                raise
            except Unreachable as error:
                if self.paid or attempt < 3:
                    raise
                self._stop = self._stop or DriftBenchError(f"{error}. Check the address and that the server is up.")
                raise self._stop from None

    async def _send_when_allowed(self, key: str, send: Send) -> bytes:
        while True:
            while not self._stop and (time.monotonic() < self._resume_at or len(self._in_flight) >= self._window):
                await asyncio.sleep(max(self._resume_at - time.monotonic(), 0.01))
            if self._stop:
                raise self._stop.with_traceback(None)
            if self._given_up >= 10 * OUTAGE:
                raise CallFailed("not sent, because the service had stopped answering")
            self._cache.check_room()
            if (stored := self._cache.get(key)) is not None:  # another run paid while this call queued
                return stored
            self._in_flight.add(key)
            try:
                value = self._cache.put(key, await send())
            except RateLimited as limit:
                self._pause(limit)
                continue
            finally:
                self._in_flight.discard(key)
            self.paid.add(key)
            self._pauses = self._given_up = 0
            self._window = min(self._window + 1 / 8, self.concurrency)
            return value

    def _pause(self, limit: RateLimited) -> None:
        """A rate limit holds every call back, and costs none of them an attempt."""
        now = time.monotonic()
        self._window = max(self._window - 1, 1)
        if not self._pauses:
            self._limited_since = now
        if now >= self._resume_at or not self._pauses:
            self._pauses += 1
        doublings = min(self._pauses, 12)
        # With no hint, back off; with a hint of zero that proves wrong, do so too.
        wait = min(0.1 * 2**doublings, 30) if limit.wait is None else max(limit.wait, 0.001 * 2**doublings)
        if now + wait > self._limited_since + PATIENCE:
            raise DriftBenchError(
                f"The rate limit lasts longer than {PATIENCE / 60:g} minutes: {limit}. "
                "Run the same command later; the replies so far are cached."
            )
        self._resume_at = max(self._resume_at, now + wait)
