"""One model's requests that wait for a batch: submit them, wait, and put the replies into the cache."""

import asyncio
import json
import math
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import NoReturn

from ...calls.budget import Budget
from ...calls.cache import Cache
from ...calls.failures import CallFailed, LostReply, OverBudget, RateLimited, Transient, Unpaid, Unreachable
from ...errors import DriftBenchError
from ...spool import Spool
from ...terminal import warn
from ...text import plural
from ..api.backend import ApiBackend
from ..chat import Reply, Request
from ..cost.meter import Meter
from ..cost.prices import BATCH
from .ledger import Ledger, has_open_batches
from .service import BatchService, OpenBatch, Row, State

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.5, 60
LISTING_DELAY_SECONDS = 30  # a batch that is not listed this long after it was submitted was never made
ATTEMPTS = 3  # batches that a request may be in
MOST_SETBACKS = 40  # in a row, which is about half an hour


class Missing(Exception):
    """The service answered 404."""


class TooLarge(CallFailed):
    pass


class BatchQueue:
    def __init__(
        self,
        backend: ApiBackend,
        meter: Meter,
        cache: Cache,
        budget: Budget | None,
        model_key: str,
        store: Callable[[str, Reply], None],
    ) -> None:
        self._backend = backend
        self._meter = meter
        self._budget = budget
        self._store = store
        self._ledger = Ledger(cache, model_key, budget)
        self._is_resumed = has_open_batches(cache, model_key)
        self._requests: Spool[Request] = Spool(cache.folder)
        self._waiting: dict[str, int | None] = {}  # their token caps, in the order in which they were asked
        self.unread: set[str] = set()  # answered, and not asked for since
        self.replaced = 0  # replies that were cut off, and have given way to longer ones
        self._attempts: Counter[str] = Counter()
        self._given_up: dict[str, CallFailed] = {}
        self._queue_tokens = math.inf  # that the service lets wait at one time, as far as it has shown
        self._is_queue_full = False
        self._setbacks = 0
        self._pause = FIRST_POLL_SECONDS
        self._turn = asyncio.Condition()
        self._worker: asyncio.Task[None] | None = None
        self._stop: Exception | None = None

    def defer(self, key: str, request: Request, max_tokens: int | None) -> NoReturn:
        if key in self._given_up:
            raise self._given_up[key].with_traceback(None)
        if key not in self._ledger.keys:
            if key not in self._requests:
                self._requests[key] = request
            self._waiting.setdefault(key, max_tokens)
        unpaid = Unpaid()
        unpaid.key = key
        unpaid.most_dollars = self._meter.most(request, max_tokens) if self._budget else 0
        raise unpaid

    async def settle(self) -> None:
        """Wait until all that was deferred so far, and all that an earlier command submitted, has had its turn."""
        if not self._stop and (self._waiting or self._ledger or self._is_resumed):
            self._backend.check()
            self._ledger.take_over()
            self._is_resumed = False
            wanted = {*self._waiting, *self._ledger.keys}
            if self._worker is None or self._worker.done():
                self._worker = asyncio.create_task(self._work())
            async with self._turn:
                await self._turn.wait_for(
                    lambda: self._stop or (wanted.isdisjoint(self._waiting) and wanted.isdisjoint(self._ledger.keys))
                )
        if self._stop:
            raise self._stop.with_traceback(None)

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
        self._ledger.release()
        self._requests.close()

    @cached_property
    def _service(self) -> BatchService:
        if self._meter.spec.follows == "anthropic":
            from .anthropic_batches import AnthropicBatches

            return AnthropicBatches(self._backend.connection)
        from .openai_batches import OpenAiBatches

        return OpenAiBatches(self._backend.connection)

    async def _work(self) -> None:
        """Goes on when a system that waited has failed: the others may need the money that its batches hold back."""
        try:
            while self._ledger or self._waiting:
                async with self._turn:
                    await self._advance()
                    self._turn.notify_all()
                if self._ledger or self._waiting:
                    await asyncio.sleep(self._pause)
                    self._pause = min(1.5 * self._pause, LAST_POLL_SECONDS)
        except Exception as error:
            self._stop = error
            self._ledger.release()
            async with self._turn:
                self._turn.notify_all()

    async def _advance(self) -> None:
        try:
            for batch in self._ledger:
                await self._poll(batch)
            while self._waiting and await self._submit():
                self._pause = FIRST_POLL_SECONDS
        except (Transient, RateLimited) as error:
            self._set_back(str(error))
        except Missing:
            raise DriftBenchError(f"{self._backend.connection.url} has no batch API. Drop --batch-api.") from None
        except CallFailed as error:
            raise DriftBenchError(f"The batch API refused a request. {error}") from None

    def _set_back(self, problem: str) -> None:
        self._setbacks += 1
        if self._setbacks >= MOST_SETBACKS or (self._setbacks >= 3 and not self._ledger and not self._attempts):
            raise DriftBenchError(f"{problem}\nRun the same command later: it finds the batches that are open.")
        if self._setbacks == 1:
            warn(f"{problem} Trying again.")

    @asynccontextmanager
    async def _asking(self) -> AsyncIterator[None]:
        """Raise an SDK's errors as ours."""
        sdk, connection = self._service.sdk, self._backend.connection
        try:
            async with connection.naming_faults(sdk):
                yield
        except sdk.APIStatusError as error:
            answer = error.response
            if answer.status_code in (404, 405, 501):
                raise Missing from None
            failure = self._backend.failure_of(connection.response(answer.status_code, answer.text, answer.headers))
            raise (TooLarge(str(failure)) if answer.status_code == 413 else failure) from None
        except (sdk.APIError, TimeoutError, ValueError, LookupError, AttributeError, TypeError):
            raise LostReply(f"{connection.url} gave no readable answer about a batch.") from None

    async def _submit(self) -> bool:
        """Whether a batch went out."""
        if self._is_queue_full and self._ledger:
            return False
        async with self._asking():
            newest = await self._service.newest()
        batch, lines = await self._next_batch(newest)
        if not lines:
            return False
        try:
            async with self._asking():
                prepared = await self._service.prepare(lines)
            if self._budget and not self._budget.allows(batch.most_dollars):  # others spent while it was uploaded
                return False
            await self._create(batch, prepared)
        except RateLimited as error:
            self._narrow_queue(batch, str(error))
            return False
        except TooLarge:
            if len(lines) == 1:
                raise
            self._service.most_bytes = sum(map(len, lines)) // 2
        return True

    async def _create(self, batch: OpenBatch, prepared: object) -> None:
        batch.submitted = time.time()
        self._ledger.open(batch)
        self._attempts.update(batch.keys)
        for key in batch.keys:
            del self._waiting[key]
        try:
            async with self._asking():
                batch.ids = [await self._service.create(prepared, batch.token)]
        except (CallFailed, DriftBenchError, Missing) as error:
            # After any other transient error the batch may exist, and the next poll looks for it.
            if isinstance(error, Unreachable) or not isinstance(error, Transient):
                self._take_back(batch)
            raise
        self._ledger.save(batch)
        warn(f"Submitted {plural(len(batch.keys), 'request')} to {self._meter.spec.name} as batch {batch.ids[0]}.")

    async def _next_batch(self, newest: str | None) -> tuple[OpenBatch, list[bytes]]:
        """The first waiting requests, as many as the service and the cap allow. They share one token cap."""
        max_tokens, service, budget = next(iter(self._waiting.values())), self._service, self._budget
        batch = OpenBatch(
            token=uuid.uuid4().hex,
            after=newest,
            submitted=0,
            keys=[],
            parameters=self._backend.parameters_now(max_tokens),
            max_tokens=max_tokens,
            input_tokens=0,
        )
        lines: list[bytes] = []
        size, queued = 0, sum(one.input_tokens for one in self._ledger)
        for key in [key for key, cap in self._waiting.items() if cap == max_tokens]:
            request = self._requests[key]
            try:
                tokens = round(self._meter.input_tokens(request).expected)
                line = service.line(key, await self._backend.batch_body(request, max_tokens))
            except CallFailed as error:
                self._given_up[key] = CallFailed(str(error))
                del self._waiting[key]
                continue
            most = self._meter.most(request, max_tokens) if budget else 0
            if budget and not budget.allows(batch.most_dollars + most):
                if not (lines or budget.is_holding):
                    self._given_up |= dict.fromkeys(self._waiting, OverBudget())
                    self._waiting.clear()
                break
            size += len(line) + 1
            is_full = lines and (size > service.most_bytes or len(lines) == service.most_requests)
            if is_full or ((lines or queued) and queued + batch.input_tokens + tokens > self._queue_tokens):
                break
            lines.append(line)
            batch.keys.append(key)
            batch.input_tokens += tokens
            batch.most_dollars += most
        return batch, lines

    def _take_back(self, batch: OpenBatch) -> None:
        """A batch that never ran. The requests of an earlier command's are deferred again by the next round."""
        self._ledger.close(batch, 0)
        self._attempts.subtract(batch.keys)
        self._waiting = {key: batch.max_tokens for key in batch.keys if key in self._requests} | self._waiting

    def _narrow_queue(self, batch: OpenBatch, problem: str) -> None:
        queued = sum(one.input_tokens for one in self._ledger)
        self._queue_tokens = min(self._queue_tokens, max(queued, batch.input_tokens / 2))
        self._is_queue_full = True
        if not self._ledger and len(batch.keys) == 1:  # other people's batches fill it
            self._set_back(problem)

    async def _poll(self, batch: OpenBatch) -> None:
        if batch.ids is None:
            is_overdue = time.time() > batch.submitted + LISTING_DELAY_SECONDS
            async with self._asking():
                found = await self._service.find(batch)
            known = {batch_id for one in self._ledger for batch_id in one.ids or ()}
            if not (found := [batch_id for batch_id in found if batch_id not in known]):
                if is_overdue:
                    self._take_back(batch)
                return
            batch.ids = found
            self._ledger.save(batch)
        try:
            await self._collect(batch, batch.ids)
        except Missing:
            self._report_missing(batch)

    async def _collect(self, batch: OpenBatch, ids: list[str]) -> None:
        async with self._asking():
            statuses = [await self._service.status(batch_id) for batch_id in ids]
        states = {status.state for status in statuses}
        if State.RUNNING in states:
            if not self._is_queue_full:
                self._setbacks = 0
            return
        async with self._asking():
            keys = set(batch.keys)
            rows = {row.key: row for batch_id in ids async for row in self._service.rows(batch_id) if row.key in keys}
        stop = None
        if rows:
            billed, stop = self._read(batch, rows)
            self._ledger.close(batch, billed)
            self._queue_tokens *= 1.25
            self._is_queue_full, self._setbacks = False, 0
        elif State.QUEUE_FULL in states:
            self._take_back(batch)
            self._narrow_queue(batch, "The service's queue for batches is full.")
        else:
            self._ledger.close(batch, 0)
        for key in keys - rows.keys() - self._waiting.keys():
            self._count_failure(key, Transient(f"batch {ids[0]} ended without it"))
        with suppress(CallFailed, DriftBenchError, Missing):
            async with self._asking():
                await self._service.tidy(ids[0])
        if State.REJECTED in states:
            stop = DriftBenchError(f"The service rejected batch {ids[0]}: {statuses[0].reason}")
        elif State.CANCELLED in states:
            stop = DriftBenchError(f"Batch {ids[0]} was cancelled. Its replies are kept; the same command goes on.")
        if stop:
            raise stop

    def _read(self, batch: OpenBatch, rows: dict[str, Row]) -> tuple[float, DriftBenchError | None]:
        """What the rows were billed, and any error that stops the run. Every reply is stored first."""
        billed, stop, price = 0.0, None, self._meter.price
        worst = batch.most_dollars / len(batch.keys)
        for key, status, body in sorted(rows.values(), key=lambda row: row.status):
            response = self._backend.connection.response(status, json.dumps(body), {})
            try:
                reply = self._backend.batch_reply(response, batch.parameters)
            except DriftBenchError as error:
                stop = stop or error
            except CallFailed as error:
                billed += worst if isinstance(error, LostReply) else 0
                self._count_failure(key, error)
            else:
                reply = reply._replace(max_tokens=batch.max_tokens, parameters=batch.parameters, tier=BATCH)
                self._store(key, reply)
                self.unread.add(key)
                cost = price.of_reply(reply) if price else None
                billed += worst if cost is None else cost
                del self._attempts[key]
        return billed, stop

    def _count_failure(self, key: str, error: CallFailed) -> None:
        """Unless it is given up, the next round defers the request again."""
        if not isinstance(error, Transient | RateLimited) or self._attempts[key] >= ATTEMPTS:
            self._given_up[key] = CallFailed(str(error))

    def _report_missing(self, batch: OpenBatch) -> None:
        if batch.was_missing:
            self._ledger.close(batch, batch.most_dollars)
            return
        batch.was_missing = True
        self._ledger.save(batch)
        raise DriftBenchError(
            f"The service does not know batch {', '.join(batch.ids or ())}. If the key is another account's, use the "
            "earlier one. If the batch is still unknown next time, its requests are sent, and paid for, again."
        )
