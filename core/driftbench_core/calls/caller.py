"""Paid calls: made once, a few at a time, retried when that can help, and cached as they land."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import tenacity

from ..errors import DriftBenchError
from ..terminal import warn
from .attempts import CapReached, stop_at_cap
from .failures import CallFailed, MaybeBilled, NoCapacity, RateLimited, TimedOut, Transient, Unreachable
from .ledger import Claimed, Ledger

ATTEMPTS = 8
BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=8)
MAX_WAIT_SECONDS = 600.0  # the run stops after this long under a rate limit with no answer to any call
# The run stops after this many failed calls in a row: before the service's first answer, and after it. One bad
# image or caption causes fewer failures than either.
FAILURES_AT_START, FAILURES_LATER = 12, 48
_OUTAGE_FAILURES = 3  # after this many calls in a row have used up their attempts, later calls are not retried
_NOTICE_SECONDS = 30
_POLL_SECONDS = 0.005
_MAX_BYTES_IN_FLIGHT = 150_000_000  # each request also holds its image in base64, and its socket a copy of that


class Call(NamedTuple):
    key: str
    send: Callable[[], Awaitable[bytes]]
    max_cost: Callable[[], float]  # dollars, if it is sent now
    billed: Callable[[bytes], float | None]  # dollars for its answer; None if that does not say
    superseded: bytes | None = None  # a cached value that will not do, and that the answer replaces
    size: int = 0  # bytes to upload


def _delay(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "wait", None) or 0
    return max(BACKOFF(state), min(asked, MAX_WAIT_SECONDS))


class Caller:
    """Makes the calls to one service. A `DriftBenchError` from any of them stops all that have not been sent."""

    def __init__(self, ledger: Ledger, account: str, concurrency: int) -> None:
        self._ledger = ledger
        self._cache = ledger.cache
        self._account = account
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._claiming = asyncio.Lock()  # to wait for room, so that calls go in order
        self._pending: dict[str, asyncio.Task[bytes]] = {}
        self._started = 0  # calls that are in flight or between attempts
        self._in_flight: dict[str, int] = {}  # their sizes
        self._has_answered = False
        self._stop: DriftBenchError | None = None
        self._max_in_flight = float(concurrency)  # rate limits narrow it and answers widen it
        self._resume_at = 0.0
        self._limited_since = 0.0
        self._next_notice = 0.0
        self._pauses = 0  # since the last answer
        self._failures: list[CallFailed] = []  # since the last answer

    async def call(self, call: Call) -> bytes:
        """Get a call's answer from the service, or from whoever is asking already. Raises `Claimed` for a batch."""
        started = time.monotonic()
        while True:
            if call.key not in self._pending:
                self._pending[call.key] = task = asyncio.create_task(self._pay(call))
                task.add_done_callback(lambda done: self._forget(call.key, done))
            try:
                # Shielded, so that a reply which is paid for reaches the cache even if its caller is cancelled.
                return await asyncio.shield(self._pending[call.key])
            except CapReached:
                stop_at_cap()
            except Claimed as claim:
                if claim.batch:
                    raise
            if time.monotonic() > started + _NOTICE_SECONDS:
                self._notice(
                    "Waiting for a call that another command is making. If that is suspended, resume or kill it."
                )
            await asyncio.sleep(20 * _POLL_SECONDS)  # with no slot, so that two commands share the work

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

    def _forget(self, key: str, task: asyncio.Task[Any]) -> None:
        del self._pending[key]
        if not task.cancelled():
            task.exception()  # otherwise asyncio logs it as never retrieved when its caller was cancelled

    async def _pay(self, call: Call) -> bytes:
        # A call keeps its slot between attempts, so a service that is down sees only the first few calls.
        async with self._slots:
            try:
                await self._stop_if_all_fail()
                return await self._with_retries(call)
            except DriftBenchError as error:
                self._stop = self._stop or error
                raise
            except CallFailed as error:
                # A call that failed in an earlier run says nothing new about the service. If it counted again, a
                # stretch of bad rows would stop every rerun at the same place.
                if self._cache.note(call.key) is None:
                    self._cache.put_note(call.key, "failed")
                    self._failures.append(error)
                raise

    async def _stop_if_all_fail(self) -> None:
        while len(self._failures) >= (FAILURES_LATER if self._has_answered else FAILURES_AT_START):
            if not self._started:
                raise DriftBenchError(
                    f"Stopped, because {len(self._failures)} requests in a row failed. The last: {self._failures[-1]}\n"
                    "The replies so far are cached. If only these rows are at fault, the same command goes past them."
                )
            await asyncio.sleep(0.01)  # errors arrive sooner than answers, so wait: a call in flight may succeed

    async def _with_retries(self, call: Call) -> bytes:
        delays: list[float] = []  # AsyncRetrying would sleep by itself, and costs several times as much for each call
        retrying = tenacity.Retrying(
            sleep=delays.append,
            retry=tenacity.retry_if_exception(self._is_worth_retrying),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_delay,
            reraise=True,
        )
        self._started += 1
        try:
            for attempt in retrying:
                if delays:
                    await asyncio.sleep(delays.pop())
                with attempt:
                    value = await self._attempt(call, attempt.retry_state.attempt_number)
            return value
        finally:
            self._started -= 1

    def _is_worth_retrying(self, error: BaseException) -> bool:
        is_outage = sum(1 for failure in self._failures if isinstance(failure, Transient)) >= _OUTAGE_FAILURES
        return isinstance(error, Transient) and not self._stop and not is_outage

    async def _attempt(self, call: Call, attempt: int) -> bytes:
        """Send the call until it meets no rate limit. Such a wait does not count as an attempt."""
        refusals = 0
        while True:
            await self._claim(call)
            try:
                return await self._send_and_store(call)
            except RateLimited as limit:
                await asyncio.sleep(self._pause(limit, refusals := refusals + 1))
            except TimedOut:
                self._max_in_flight = max(self._max_in_flight - 1, 1)
                raise
            except Unreachable as error:
                if self._has_answered or attempt < 3:
                    raise
                raise DriftBenchError(f"{error}. Check the address and that the server is up.") from None

    async def _claim(self, call: Call) -> None:
        async with self._claiming:
            while not self._stop:
                # Under a cap the first call goes alone, to show how the service bills these parameters.
                is_first_call = self._ledger.cap is not None and not self._has_answered
                is_full = len(self._in_flight) >= (1 if is_first_call else self._max_in_flight)
                is_full = is_full or sum(self._in_flight.values()) >= _MAX_BYTES_IN_FLIGHT
                if (pause := self._resume_at - time.monotonic()) <= 0 and not is_full:
                    max_cost = 0 if self._ledger.cap is None else call.max_cost()
                    if self._ledger.claim(call.key, self._account, max_cost):
                        return
                await asyncio.sleep(min(max(pause, _POLL_SECONDS), 1))
            raise self._stop.with_traceback(None)

    async def _send_and_store(self, call: Call) -> bytes:
        billed: float | None = 0
        answer = None
        self._in_flight[call.key] = call.size
        try:
            if (stored := self._cache.get(call.key)) not in (None, call.superseded):  # paid for while this call queued
                return stored or b""
            billed = None
            answer = await call.send()
            stored = self._cache.put(call.key, answer, superseded=call.superseded)
            billed = None if self._ledger.cap is None else call.billed(answer)
        except (CallFailed, DriftBenchError) as error:
            billed = None if answer or isinstance(error, MaybeBilled) else 0
            raise
        finally:
            del self._in_flight[call.key]
            self._ledger.settle(call.key, billed, is_answered=answer is not None)
        self._ledger.paid.add(call.key)
        self._has_answered, self._pauses, self._failures = True, 0, []
        self._max_in_flight = min(self._max_in_flight + 1 / 8, self._concurrency)
        return stored

    def _pause(self, limit: RateLimited, refusals: int) -> float:
        """Delay every call for a rate limit. Returns the seconds that this call waits alone, for lack of capacity."""
        now = time.monotonic()
        if not self._pauses:
            self._limited_since = now
        if now >= self._resume_at or not self._pauses:
            self._pauses += 1
        is_alone = isinstance(limit, NoCapacity)
        doublings = min(refusals if is_alone else self._pauses, 12)
        # Back off exponentially if the service names no wait, or names one of zero and then limits us again.
        wait = min(0.1 * 2**doublings, 30) if limit.wait is None else max(limit.wait, 0.001 * 2**doublings)
        if now + wait > self._limited_since + MAX_WAIT_SECONDS:
            raise DriftBenchError(
                f"The {limit.cause} lasts longer than {MAX_WAIT_SECONDS / 60:g} minutes: {limit}. "
                "Run the same command later; the replies so far are cached."
            )
        self._notice(f"Waiting {wait:.3g} s for a {limit.cause}. {limit}")
        if is_alone:
            return wait
        self._max_in_flight = max(self._max_in_flight - 1, 1)
        self._resume_at = max(self._resume_at, now + wait)
        return 0

    def _notice(self, text: str) -> None:
        if time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + _NOTICE_SECONDS
            warn(text)
