"""One model's calls that wait for a batch: gather them, submit them, and wake whoever waits once they are back."""

import asyncio
import gc
import math
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from ...calls import attempts
from ...calls.failures import CallFailed, RateLimited, Transient
from ...calls.ledger import Claimed
from ...errors import DriftBenchError
from ...locks import LockHeld
from ...loop import let_others_run
from ...terminal import warn
from ..chat import Request
from ..usage import Usage
from .open_batches import OpenBatches, QueueFull, UnknownBatch
from .results import ResultReader
from .service import Missing, OpenBatch, TooLarge

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.5, 60
MAX_FAILED_POLLS = 40  # in a row, which is about half an hour
PILOT_REQUESTS = 5  # that go first, to show what a model needs
_COLLECT_AFTER_BYTES = 5_000_000


class _Line(NamedTuple):
    text: bytes
    parameters: dict[str, object]
    max_cost: float
    superseded: bytes | None


class BatchQueue:
    def __init__(self, reader: ResultReader, account: str) -> None:
        self._reader = reader
        self._ledger = reader.ledger
        self._account = account
        self._batches = OpenBatches(reader)
        self._lines: dict[str, _Line] = {}  # not submitted yet, by key
        self._bytes = 0  # of those lines
        self._uploaded_bytes = 0  # since the last garbage collection
        self._waits: dict[str, list[asyncio.Future[None]]] = defaultdict(list)
        self._awaited: set[str] = set()  # the batches that have a call of ours
        self._is_capped = False
        self._open = self._relevant()
        self._max_open = math.inf  # requests that the service lets wait at one time, as far as it has shown
        self._idle_polls = self._failed_polls = 0
        self._room = asyncio.Condition()
        self._worker: asyncio.Task[None] | None = None
        self._stop: Exception | None = None
        if self._open:
            warn(f"{reader.meter.spec.name} has open batches. Their requests are not sent again.")

    def resume(self, usage: Usage) -> None:
        """Start collecting what earlier commands left open. Rows that no role waits for count as this one's."""
        self._reader.last_payer = usage
        if not self._stop and (self._worker is None or self._worker.done()) and self._relevant():
            self._start()

    async def add(self, key: str, request: Request, superseded: bytes | None, usage: Usage) -> bytes | None:
        """Put a request into the next batch, and wait for it."""
        if failure := self._reader.failures.get(key):
            attempts.record_answer(key)
            raise failure.with_traceback(None)
        if self._is_capped:
            attempts.stop_at_cap()
        self._reader.backend.check()
        async with self._room:
            await self._room.wait_for(lambda: self._stop or key in self._waits or self._has_room())
            if not (self._stop or key in self._waits):
                text = self._batches.service.line(key, await self._reader.body(request))
                meter, max_tokens = self._reader.meter, self._reader.token_cap.tokens
                max_cost = 0 if self._ledger.cap is None else meter.max_cost(request, max_tokens)
                self._lines[key] = _Line(text, self._reader.parameters, max_cost, superseded)
                self._bytes += len(text) + 1
        return await self.wait_for(key, usage)

    async def wait_for(self, key: str, usage: Usage, batch: str | None = None) -> bytes | None:
        """Wait until the key is in no batch, and give what the cache then has for it."""
        if isinstance(self._stop, UnknownBatch):
            self._batches.mark_missing(self._stop.batch)
        if self._stop:
            raise self._stop.with_traceback(None)
        if batch:
            self._awaited.add(batch)
        self._reader.payers.setdefault(key, usage)
        self._waits[key].append(done := asyncio.get_running_loop().create_future())
        self._start()
        await attempts.wait_or_postpone(key, done)
        return self._ledger.cache.get(key)

    async def close(self) -> None:
        """Stop polling. Open batches stay in the cache, and so does the money that they hold."""
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])

    def _start(self) -> None:
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
            self._note_open()

    def _relevant(self) -> list[OpenBatch]:
        """The open batches that hold money of this command's accounts, or a call that it needs."""
        accounts = {None, *self._ledger.accounts}
        return [batch for batch in self._batches.listed() if batch.account in accounts or batch.token in self._awaited]

    def _note_open(self) -> None:
        """Tell the ledger whether money will come free."""
        self._open = [] if self._stop else self._relevant()
        if self._open:
            self._ledger.collectors.add(self)
        else:
            self._ledger.collectors.discard(self)

    def _free_slots(self) -> float:
        """How many more requests may go out now.

        A small pilot batch goes first, of one call under a cap. Each request that fails lets one more join it.
        """
        pilot = math.inf if self._reader.knows_parameters else PILOT_REQUESTS
        if self._ledger.cap is not None and not self._reader.has_replied:
            pilot = 1
        return min(self._max_open, pilot + len(self._reader.failures)) - sum(batch.size for batch in self._open)

    def _has_room(self) -> bool:
        return len(self._lines) < self._free_slots() and self._bytes < self._batches.service.max_bytes

    async def _work(self) -> None:
        """Poll and submit batches until none remain."""
        while self._waits or self._open:
            gathered = len(self._lines)
            await asyncio.sleep(min(FIRST_POLL_SECONDS * 1.5 ** min(self._idle_polls, 30), LAST_POLL_SECONDS))
            for _ in range(3):  # a busy loop may have had few turns meanwhile
                await let_others_run()
            if len(self._lines) > gathered and self._has_room():  # more may follow
                self._idle_polls = self._failed_polls
                continue
            self._idle_polls += 1
            try:
                with suppress(LockHeld), self._batches.locked():  # else another command is at it
                    await self._advance()
                self._note_open()
            except Exception as error:
                self._stop, self._lines = error, {}
                self._note_open()
            self._bytes = sum(len(line.text) + 1 for line in self._lines.values())
            in_batches = self._ledger.claims_of(*(batch.token for batch in self._open))
            for key in self._waits.keys() - self._lines.keys() - in_batches:
                for done in self._waits.pop(key):
                    if not done.cancelled():
                        done.set_result(None)
            async with self._room:
                self._room.notify_all()

    async def _advance(self) -> None:
        problems: list[Exception] = []
        for batch in self._relevant():
            try:
                if await self._batches.collect(batch):
                    self._max_open *= 1.25
                    self._idle_polls = self._failed_polls = 0
            except QueueFull:
                problems += self._shrink_batches(batch)
            except (CallFailed, DriftBenchError) as error:  # the other batches are collected all the same
                problems.append(error)
        self._note_open()
        try:
            if self._lines and not problems and await self._submit():
                self._idle_polls = self._failed_polls
                self._free_uploads()
        except CallFailed as error:
            problems.append(error)
        if not problems and self._max_open == math.inf:
            self._failed_polls = 0
        for problem in problems:
            self._count_problem(problem)

    def _free_uploads(self) -> None:
        """Free the uploads that the SDK has left in reference cycles. A collection is slow, so small ones add up."""
        if self._uploaded_bytes > _COLLECT_AFTER_BYTES:
            self._uploaded_bytes = 0
            gc.collect()

    def _count_problem(self, problem: Exception) -> None:
        """Count a failed poll or submission. Raise if the problem is permanent or has lasted too long."""
        if not isinstance(problem, CallFailed):
            raise problem
        if not isinstance(problem, Transient | RateLimited):
            raise DriftBenchError(f"The batch API refused a request. {problem}")
        self._failed_polls += 1
        is_unproven = not (self._open or self._ledger.paid or isinstance(problem, QueueFull))
        if self._failed_polls >= (5 if is_unproven or isinstance(problem, Missing) else MAX_FAILED_POLLS):
            raise DriftBenchError(f"{problem}\nRun the same command later: it finds the batches that are open.")
        if self._failed_polls == 1:
            warn(f"{problem} Trying again.")

    def _shrink_batches(self, batch: OpenBatch) -> list[Exception]:
        """Send fewer requests at a time. Returns a problem if not even one request fits."""
        others = sum(other.size for other in self._relevant() if other.token != batch.token)
        self._max_open = max(others, batch.size // 2, 1)
        return [] if others or batch.size > 1 else [QueueFull("The service's queue for batches is full.")]

    async def _submit(self) -> bool:
        """Submit the waiting lines, and say whether a batch went out."""
        with self._batches.drafting(self._account) as batch:
            if not (lines := self._claim_lines(batch)):
                return False
            self._uploaded_bytes += sum(map(len, lines.values()))
            self._ledger.collectors.add(self)  # or other models would stop at the cap during the upload
            try:
                await self._batches.submit(batch, list(lines.values()))
            except RateLimited:
                for problem in self._shrink_batches(batch):
                    raise problem from None
                return False
            except TooLarge:
                if len(lines) == 1:
                    raise
                self._batches.service.max_bytes = sum(map(len, lines.values())) // 2
            finally:
                if batch.submitted:
                    for key in lines:
                        del self._lines[key]
        return True

    def _claim_lines(self, batch: OpenBatch) -> dict[str, bytes]:
        """Claim the first lines, as many as the service and the cap allow. Those that are not needed are dropped."""
        service, claimed, size = self._batches.service, dict[str, bytes](), 0
        max_lines = min(self._free_slots(), service.max_requests)
        for key, line in list(self._lines.items()):
            if len(claimed) + 1 > max_lines or (claimed and size + len(line.text) >= service.max_bytes):
                break
            is_answered = self._ledger.cache.get(key) not in (None, line.superseded)
            if is_answered or line.parameters != batch.parameters or all(done.done() for done in self._waits[key]):
                del self._lines[key]
                continue
            try:
                if not self._ledger.claim(key, self._account, line.max_cost, batch.token):
                    break
            except Claimed as claim:
                if claim.batch:
                    self._awaited.add(claim.batch)
                    del self._lines[key]
                continue
            except attempts.CapReached:
                if not claimed:
                    self._is_capped, self._lines = True, {}
                break
            claimed[key], size = line.text, size + len(line.text) + 1
        return claimed
