"""Paid calls: made once, a few at a time, retried when that can help, and cached as they land."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

import tenacity

from ..errors import DriftBenchError
from ..terminal import warn
from .budget import Budget, Charge
from .cache import Cache
from .failures import CallFailed, MaybeBilled, OverBudget, RateLimited, TimedOut, Transient, Unpaid, Unreachable

ATTEMPTS = 8
BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=8)
MAX_WAIT_SECONDS = 600.0  # the run stops after this long under a rate limit with no answer to any call
# The run stops after this many failed calls in a row: before the service's first answer, and after it. One bad
# image or caption causes fewer failures than either.
FAILURES_AT_START, FAILURES_LATER = 12, 48
_OUTAGE_FAILURES = 3  # after this many calls in a row have used up their attempts, later calls are not retried
_NOTICE_SECONDS = 30
_MOST_BYTES_IN_FLIGHT = 150_000_000  # each request also holds its image in base64, and its socket a copy of that

Send = Callable[[], Awaitable[bytes]]
Check = Callable[[], Awaitable[None]]


class _Call(NamedTuple):
    key: str
    send: Send
    charge: Charge
    superseded: bytes | None
    size: int


def _delay(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "wait", None) or 0
    return max(BACKOFF(state), min(asked, MAX_WAIT_SECONDS))


class Caller:
    """The calls to one service. A `DriftBenchError` from any of them stops all that have not been sent."""

    def __init__(
        self,
        cache: Cache,
        concurrency: int,
        *,
        cache_only: bool = False,
        budget: Budget | None = None,
    ) -> None:
        self.cache = cache
        self.concurrency = concurrency
        self._cache_only = cache_only
        self.paid: set[str] = set()
        self.unpaid: set[str] = set()
        self._budget = budget
        self._peers = [self]  # the callers that have the same keys
        self._slots = asyncio.Semaphore(concurrency)
        self._pending: dict[str, asyncio.Task[bytes]] = {}
        self._started = 0  # calls that are in flight or between attempts
        self._in_flight: set[str] = set()
        self._bytes_in_flight = 0
        self._stop: DriftBenchError | None = None
        self._max_in_flight = float(concurrency)  # calls allowed in flight; rate limits narrow it and answers widen it
        self._resume_at = 0.0
        self._limited_since = 0.0
        self._next_notice = 0.0
        self._pauses = 0  # since the last answer
        self._failures: list[CallFailed] = []  # since the last answer

    async def call(
        self,
        key: str,
        send: Send,
        charge: Charge,
        *,
        superseded: bytes | None = None,
        first: Check | None = None,
        size: int = 0,
    ) -> bytes:
        """If the cached value equals `superseded`, the call is made again and its answer replaces that value.

        `first` is awaited before a call that is not cached. `size` is the bytes that the call uploads.
        """
        if (stored := self._stored(key, superseded)) is not None:
            return stored
        if self._cache_only:
            self.unpaid.add(key)
            raise Unpaid
        if first:
            await first()
        while other := next(
            (one._pending[key] for one in self._peers if one is not self and key in one._pending), None
        ):
            await asyncio.wait([other])  # its reply is then in the cache, and its failure is its own
        if key not in self._pending:
            self._pending[key] = task = asyncio.create_task(self._pay(_Call(key, send, charge, superseded, size)))
            task.add_done_callback(lambda done: self._forget(key, done))
        # Shielded, so that a reply which is paid for reaches the cache even if its caller is cancelled.
        return await asyncio.shield(self._pending[key])

    def join(self, other: "Caller") -> None:
        """A call that both make is then paid for once."""
        other._peers.append(self)
        self._peers, self.paid = other._peers, other.paid

    async def idle(self) -> None:
        """Wait for the calls that have been asked for so far."""
        if self._pending:
            await asyncio.wait(self._pending.values())

    async def drain(self) -> None:
        """Drop the calls that were not sent, and wait until the others are in the cache."""
        self._stop = self._stop or DriftBenchError("The run has stopped.")
        for key, task in self._pending.items():
            if key not in self._in_flight:
                task.cancel()
        if self._pending:
            _, slow = await asyncio.wait(self._pending.values(), timeout=1)
            if slow:
                warn(f"Saving {len(slow)} replies that are on their way. Ctrl-C abandons them.")
                await asyncio.wait(slow)

    def _stored(self, key: str, superseded: bytes | None) -> bytes | None:
        stored = self.cache.get(key)
        return None if stored == superseded else stored

    def _forget(self, key: str, task: "asyncio.Task[Any]") -> None:
        del self._pending[key]
        if not task.cancelled():
            task.exception()  # otherwise asyncio logs it as never retrieved when its caller was cancelled

    async def _pay(self, call: _Call) -> bytes:
        # A call keeps its slot between attempts, so a service that is down sees only the first few calls.
        async with self._slots:
            try:
                await self._stop_if_all_fail()
                return await self._with_retries(call)
            except DriftBenchError as error:
                self._stop = self._stop or error
                raise
            except OverBudget:
                raise
            except CallFailed as error:
                # A call that failed in an earlier run says nothing new about the service. If it counted again, a
                # stretch of bad rows would stop every rerun at the same place.
                if self.cache.note(call.key) is None:
                    self.cache.put_note(call.key, "failed")
                    self._failures.append(error)
                raise

    async def _stop_if_all_fail(self) -> None:
        while len(self._failures) >= (FAILURES_LATER if self.paid else FAILURES_AT_START):
            if not self._started:
                raise DriftBenchError(
                    f"Stopped, because {len(self._failures)} requests in a row failed. The last: {self._failures[-1]}\n"
                    "The replies so far are cached. If only these rows are at fault, the same command goes past them."
                )
            await asyncio.sleep(0.01)  # errors arrive sooner than answers, so wait: a call in flight may succeed

    async def _with_retries(self, call: _Call) -> bytes:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._is_worth_retrying),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_delay,
            reraise=True,
        )
        self._started += 1
        try:
            async for attempt in retrying:
                with attempt:
                    value = await self._attempt(call, attempt.retry_state.attempt_number)
            return value
        finally:
            self._started -= 1

    def _is_worth_retrying(self, error: BaseException) -> bool:
        is_outage = sum(1 for failure in self._failures if isinstance(failure, Transient)) >= _OUTAGE_FAILURES
        return isinstance(error, Transient) and not self._stop and not is_outage

    async def _attempt(self, call: _Call, attempt: int) -> bytes:
        try:
            return await self._send_when_allowed(call)
        except TimedOut:
            self._max_in_flight = max(self._max_in_flight - 1, 1)
            raise
        except Unreachable as error:
            if self.paid or attempt < 3:
                raise
            raise DriftBenchError(f"{error}. Check the address and that the server is up.") from None

    async def _send_when_allowed(self, call: _Call) -> bytes:
        key = call.key
        while True:
            while not self._stop and self._must_wait(call):
                await asyncio.sleep(min(max(self._resume_at - time.monotonic(), 0.01), 1))
            if self._stop:
                raise self._stop.with_traceback(None)
            self.cache.check_writable()
            if (stored := self._stored(key, call.superseded)) is not None:  # another run paid while this call queued
                return stored
            self._in_flight.add(key)
            self._bytes_in_flight += call.size
            try:
                value = await self._send_and_store(call)
            except RateLimited as limit:
                self._pause(limit)
                continue
            finally:
                self._in_flight.discard(key)
                self._bytes_in_flight -= call.size
            self.paid.add(key)
            self._pauses = 0
            self._failures.clear()
            self._max_in_flight = min(self._max_in_flight + 1 / 8, self.concurrency)
            return value

    def _must_wait(self, call: _Call) -> bool:
        if time.monotonic() < self._resume_at or len(self._in_flight) >= self._max_in_flight:
            return True
        if self._bytes_in_flight >= _MOST_BYTES_IN_FLIGHT:
            return True
        if not self._budget or self._budget.allows(call.charge.most()):
            return False
        if not self._budget.is_holding:  # otherwise a call in flight may leave room
            raise OverBudget
        return True

    async def _send_and_store(self, call: _Call) -> bytes:
        if not self._budget:
            return self.cache.put(call.key, await call.send(), superseded=call.superseded)
        hold = self._budget.hold_call(call.charge.most())
        billed: float | None = None
        try:
            answer = await call.send()
            stored = self.cache.put(call.key, answer, superseded=call.superseded)
            billed = call.charge.billed(answer)
            return stored
        except (CallFailed, DriftBenchError) as error:
            if not isinstance(error, MaybeBilled):
                billed = 0
            raise
        finally:
            self._budget.settle_call(hold, billed)

    def _pause(self, limit: RateLimited) -> None:
        """Delay every call for a rate limit. The wait does not count as an attempt."""
        now = time.monotonic()
        self._max_in_flight = max(self._max_in_flight - 1, 1)
        if not self._pauses:
            self._limited_since = now
        if now >= self._resume_at or not self._pauses:
            self._pauses += 1
        doublings = min(self._pauses, 12)
        # Back off exponentially if the service names no wait, or names one of zero and then limits us again.
        wait = min(0.1 * 2**doublings, 30) if limit.wait is None else max(limit.wait, 0.001 * 2**doublings)
        if now + wait > self._limited_since + MAX_WAIT_SECONDS:
            raise DriftBenchError(
                f"The rate limit lasts longer than {MAX_WAIT_SECONDS / 60:g} minutes: {limit}. "
                "Run the same command later; the replies so far are cached."
            )
        self._resume_at = max(self._resume_at, now + wait)
        if now >= self._next_notice:
            self._next_notice = now + _NOTICE_SECONDS
            warn(f"Waiting {wait:.3g} s for a rate limit. {limit}")


def count_unpaid(callers: Iterable[Caller]) -> int:
    """The distinct calls that a dry run did not find in the cache."""
    return len({key for caller in callers for key in caller.unpaid})
