"""One model's open batches, as the cache remembers them, and what a cap holds back for each."""

from collections.abc import Iterator

from filelock import FileLock, Timeout

from ...calls.budget import Budget
from ...calls.cache import Cache
from ...errors import DriftBenchError
from .service import OpenBatch


def has_open_batches(cache: Cache, model_key: str) -> bool:
    return bool(cache.notes(f"batch/{model_key}/"))


class Ledger:
    """Each step is written in an order that leaves a kill between any two harmless."""

    def __init__(self, cache: Cache, model_key: str, budget: Budget | None) -> None:
        self._cache = cache
        self._budget = budget
        self._prefix = f"batch/{model_key}/"
        self._lock = FileLock(cache.folder / f"batch-{model_key[:16]}.lock", timeout=0, thread_local=False)
        self._open: dict[str, OpenBatch] = {}
        self.keys: set[str] = set()

    def __iter__(self) -> Iterator[OpenBatch]:
        return iter(list(self._open.values()))

    def __len__(self) -> int:
        return len(self._open)

    def take_over(self) -> None:
        """Read what earlier commands left open. From here on, no other command submits for this model."""
        if self._lock.is_locked:
            return
        try:
            self._lock.acquire()
        except Timeout:
            raise DriftBenchError(
                "Another command is waiting for batches of this model. Let it end, or run both as one study."
            ) from None
        for text in self._cache.notes(self._prefix).values():
            self._hold(OpenBatch.model_validate_json(text))

    def open(self, batch: OpenBatch) -> None:
        batch.entry = self._budget.entry_for(batch.token) if self._budget else None
        self.save(batch)
        self._hold(batch)
        self._cache.check_writable()

    def save(self, batch: OpenBatch) -> None:
        self._cache.put_note(self._prefix + batch.token, batch.model_dump_json())

    def close(self, batch: OpenBatch, billed: float) -> None:
        if batch.entry:
            self._cache.put_note(batch.entry, repr(billed))
            if self._budget and self._budget.owns(batch.entry):
                self._budget.settle_batch(batch.entry, billed)
        self._cache.delete_note(self._prefix + batch.token)
        del self._open[batch.token]
        self.keys -= set(batch.keys)

    def release(self) -> None:
        """The open batches stay in the cache. Their worst case counts as spent until a command collects them."""
        for batch in self:
            if batch.entry and self._budget and self._budget.owns(batch.entry):
                self._budget.settle_batch(batch.entry, None)
        self._open.clear()
        self._lock.release()

    def _hold(self, batch: OpenBatch) -> None:
        self._open[batch.token] = batch
        self.keys.update(batch.keys)
        if batch.entry and self._budget and self._budget.owns(batch.entry):
            self._budget.hold_batch(batch.entry, batch.most_dollars)
