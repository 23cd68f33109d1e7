"""One model's open batches, at the service and in the cache. Any command may collect any of them.

Each step is written in an order that leaves a kill between any two harmless.
"""

import time
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from functools import cached_property

from ...calls.failures import CallFailed, LostReply, Transient, Unreachable
from ...errors import DriftBenchError
from ...locks import file_lock
from ...terminal import warn
from ...text import plural
from .results import ResultReader
from .service import BatchService, Missing, OpenBatch, State, TooLarge

LISTING_DELAY_SECONDS = 30  # a batch that is not listed this long after it was submitted was never made
_RESULTS_KEPT_SECONDS = 29 * 24 * 3600


class QueueFull(Transient):
    """The service has no room for a batch now."""


class UnknownBatch(DriftBenchError):
    def __init__(self, batch: OpenBatch) -> None:
        super().__init__(
            f"The service does not know batch {', '.join(batch.ids or ())}. If the key is another account's, use the "
            "earlier one. If the batch is still unknown next time, its requests are sent, and paid for, again."
        )
        self.batch = batch


class OpenBatches:
    def __init__(self, reader: ResultReader) -> None:
        self._reader = reader
        self._ledger = reader.ledger
        self._cache = reader.ledger.cache
        self._connection = reader.backend.connection
        self._prefix = f"batch/{reader.store.prefix}/"

    @cached_property
    def service(self) -> BatchService:
        if self._reader.meter.spec.follows == "anthropic":
            from .anthropic_batches import AnthropicBatches

            return AnthropicBatches(self._connection)
        from .openai_batches import OpenAiBatches

        return OpenAiBatches(self._connection)

    def listed(self) -> list[OpenBatch]:
        return [OpenBatch.model_validate_json(text) for text in self._cache.notes(self._prefix).values()]

    def locked(self) -> AbstractContextManager[None]:
        """Take the lock on submitting and collecting, so that no command meets a half-submitted batch."""
        return file_lock(self._cache.folder / f"batch-{self._reader.store.prefix[:16]}.lock", 0, "")

    @contextmanager
    def drafting(self, account: str) -> Iterator[OpenBatch]:
        """Start a new batch. Its claims end unless it is submitted."""
        parameters, max_tokens = self._reader.parameters, self._reader.token_cap.tokens
        batch = OpenBatch(token=uuid.uuid4().hex, account=account, parameters=parameters, max_tokens=max_tokens)
        self._save(batch)
        try:
            yield batch
        finally:
            if not batch.submitted:
                self._close(batch, 0)

    async def submit(self, batch: OpenBatch, lines: list[bytes]) -> None:
        """Submit a batch. Afterwards `batch.submitted` is set if it may exist, even where this raises."""
        batch.size = len(lines)
        try:
            async with self._translating_errors():
                batch.after = await self.service.newest()
                prepared = await self.service.prepare(lines)
                batch.submitted = time.time()
                self._save(batch)
                self._cache.check_writable()
                batch.ids = [await self.service.create(prepared, batch.token)]
        except (CallFailed, DriftBenchError) as error:
            if isinstance(error, Unreachable | Missing) or not isinstance(error, Transient):
                batch.submitted = 0
            if isinstance(error, Missing):
                raise DriftBenchError(f"{self._connection.url} has no batch API. Drop --batch-api.") from None
            raise
        self._save(batch)
        warn(f"Submitted {plural(batch.size, 'request')} to {self._reader.meter.spec.name} as batch {batch.ids[0]}.")

    async def collect(self, batch: OpenBatch) -> bool:
        """Put a batch's replies into the cache if it has ended, and say whether it had."""
        self._reader.backend.check()
        if not (ids := batch.ids or await self._find(batch)):
            return False
        try:
            async with self._translating_errors():
                statuses = dict([await self.service.status(batch_id) for batch_id in ids])
        except Missing:
            if batch.was_missing:
                self._close(batch, None)
                return True
            raise UnknownBatch(batch) from None
        if State.RUNNING in statuses:
            return False
        keys = self._ledger.claims_of(batch.token)
        try:
            async with self._translating_errors():
                stop = await self._reader.read(batch, keys, [self.service.results(batch_id) for batch_id in ids])
        except CallFailed as error:
            if time.time() < batch.submitted + _RESULTS_KEPT_SECONDS:  # it is paid for, so it is never sent again
                raise type(error)(f"Cannot fetch the results of batch {ids[0]}: {error}") from None
            self._close(batch, None)
            return True
        if State.QUEUE_FULL not in statuses:
            for key in keys:
                self._reader.count_failure(key, Transient(f"batch {ids[0]} ended without it"))
        self._close(batch, 0)
        if not batch.is_uncertain:
            with suppress(CallFailed, DriftBenchError):
                async with self._translating_errors():
                    await self.service.delete(ids[0])
        if State.QUEUE_FULL in statuses:
            raise QueueFull
        if State.REJECTED in statuses:
            stop = DriftBenchError(f"The service rejected batch {ids[0]}: {statuses[State.REJECTED]}")
        elif State.CANCELLED in statuses:
            stop = DriftBenchError(f"Batch {ids[0]} was cancelled. Its replies are kept; the same command goes on.")
        if stop:
            raise stop
        return True

    async def _find(self, batch: OpenBatch) -> list[str]:
        """Look for a batch whose id was never recorded."""
        is_overdue = time.time() > batch.submitted + LISTING_DELAY_SECONDS
        known = {batch_id for other in self.listed() for batch_id in other.ids or ()}
        async with self._translating_errors():
            ids = [name for name in await self.service.find(batch) if name not in known] if batch.submitted else []
        if ids:
            batch.ids, batch.is_uncertain = ids, not self.service.tags_batches
            self._save(batch)
        elif is_overdue:
            self._close(batch, 0)
        return ids

    def mark_missing(self, batch: OpenBatch) -> None:
        """Record that the service does not know a batch. Call this once the user is told."""
        self._save(batch.model_copy(update={"was_missing": True}))

    def _save(self, batch: OpenBatch) -> None:
        self._cache.put_note(self._prefix + batch.token, batch.model_dump_json())

    def _close(self, batch: OpenBatch, billed: float | None) -> None:
        """Forget a batch, and settle each request that is still claimed at `billed` dollars."""
        for key in self._ledger.claims_of(batch.token):
            self._ledger.settle(key, billed)
        self._cache.delete_note(self._prefix + batch.token)
        self._cache.check_writable()

    @asynccontextmanager
    async def _translating_errors(self) -> AsyncIterator[None]:
        """Raise an SDK's errors as ours."""
        sdk, connection = self.service.sdk, self._connection
        try:
            async with connection.translating_errors(sdk):
                yield
        except sdk.APIStatusError as error:
            answer = error.response
            if answer.status_code in (404, 405, 501):
                raise Missing(f"{connection.url} answered HTTP {answer.status_code}.") from None
            response = connection.response(answer.status_code, answer.text, answer.headers)
            failure = self._reader.backend.failure_of(response)
            raise (TooLarge(str(failure)) if answer.status_code == 413 else failure) from None
        except sdk.APIError, TimeoutError, ValueError, LookupError, AttributeError, TypeError:
            raise LostReply(f"{connection.url} gave no readable answer about a batch.") from None
