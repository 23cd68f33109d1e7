"""A cap on spending. The worst case of each call is held back, on disk, before the call is sent."""

import math
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from ..errors import DriftBenchError
from ..locks import file_lock
from ..terminal import warn
from ..text import dollars
from .cache import Cache


class Charge(NamedTuple):
    """What one call costs, in dollars."""

    most: Callable[[], float]  # if it is sent now
    billed: Callable[[bytes], float | None]  # for its answer; None if that does not say


class Budget:
    """What a killed command held stays spent, since the service may have billed it."""

    def __init__(self, cache: Cache, cap: float) -> None:
        if not 0 <= cap < math.inf:
            raise DriftBenchError("--max-cost is a number of dollars, such as 50 or 0.25.")
        self.cap = cap
        self._cache = cache
        self._account = ""
        self._own_entry = uuid.uuid4().hex
        self._entries: dict[str, float] = {}  # of earlier commands, and of batches that have ended
        self._own = 0.0  # billed for this command's ordinary calls
        self._calls: dict[object, float] = {}  # held for those in flight
        self._batches: dict[str, float] = {}  # held, by entry
        self._margin = 1.0
        self._closing = ExitStack()

    def charge_to(self, account: str) -> None:
        """Commands with one account share the cap, one after another."""
        held = "Another command is spending under this cap. Wait until it ends."
        self._closing.enter_context(file_lock(self._cache.folder / f"cap-{account[:16]}.lock", 0, held))
        self._account = f"spent/{account}/"
        self._entries = {entry: float(text) for entry, text in self._cache.notes(self._account).items()}

    def close(self) -> None:
        self._closing.close()

    @property
    def spent(self) -> float:
        return self._own + math.fsum(self._entries.values())

    @property
    def is_holding(self) -> bool:
        return bool(self._calls or self._batches)

    def room(self) -> float:
        """The worst case that may still be sent."""
        held = math.fsum(self._calls.values()) + math.fsum(self._batches.values())
        return (self.cap - self.spent - held) / self._margin

    def allows(self, most: float) -> bool:
        return most == 0 or most <= self.room()

    def hold_call(self, most: float) -> object:
        self._calls[key := object()] = most * self._margin
        self._write_own()
        try:
            self._cache.check_writable()
        except DriftBenchError:
            del self._calls[key]
            raise
        return key

    def settle_call(self, key: object, billed: float | None) -> None:
        """With None, the worst case counts as spent."""
        self._own += self._settled(self._calls.pop(key), billed)
        self._write_own()

    def entry_for(self, batch: str) -> str:
        return self._account + batch

    def owns(self, entry: str) -> bool:
        return entry.startswith(self._account)

    def hold_batch(self, entry: str, most: float) -> None:
        """Also for a batch of an earlier command that is still open."""
        self._entries.pop(entry, None)
        self._batches[entry] = most * self._margin
        self._cache.put_note(entry, repr(self._batches[entry]))

    def settle_batch(self, entry: str, billed: float | None) -> None:
        self._entries[entry] = self._settled(self._batches.pop(entry), billed)

    def __str__(self) -> str:
        return f"{dollars(self.spent)} of the cap of {dollars(self.cap)} is spent"

    def _settled(self, held: float, billed: float | None) -> float:
        if billed is None:
            return held
        if held and billed > held * (1 + 1e-9):
            self._margin *= 2 * billed / held
            warn(f"A service billed {dollars(billed)} where at most {dollars(held)} was due. More is held back now.")
        return billed

    def _write_own(self) -> None:
        if self._account:
            self._cache.put_note(self._account + self._own_entry, repr(self._own + math.fsum(self._calls.values())))
