"""Decide whether a system's next article may start.

The ledger keeps the cap. The gates keep it from being spent on articles that stay half done, or on one system alone.
"""

import asyncio
import math

from ..resources import Resources
from .precision import Precision

_MARGIN = 1.5  # articles differ in cost


class Pace:
    """The gates of the systems that share a cap."""

    def __init__(self) -> None:
        self.gates: list[Gate] = []
        self.changed = asyncio.Event()

    def notify(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def horizon(self, dollars: float) -> float:
        """The number of articles that these dollars should bring every system to. The slowest may always do one."""
        gates = sorted(self.gates, key=lambda gate: gate.finished)
        reach, dollars, dollars_each = math.inf, dollars / _MARGIN, 0.0
        if not gates[0].finished:  # nothing shows yet what its articles cost
            return 1
        for gate in gates:
            dollars += gate.finished * gate.dollars_each
            if dollars_each := dollars_each + gate.dollars_each:
                reach = min(reach, dollars // dollars_each)
        return max(reach, gates[0].finished + 1)


class Gate:
    """With no arguments it admits every article."""

    def __init__(self, resources: Resources | None = None, pace: Pace | None = None) -> None:
        self.finished = 0  # articles
        self.dollars_each = 0.0
        self.is_closed = False
        self.precision: Precision | None = None
        self._pace = pace or Pace()
        is_capped = resources and resources.pool.ledger.cap is not None and not resources.is_free
        self._capped = resources if is_capped else None
        if self._capped:
            self._pace.gates.append(self)

    @property
    def may_close(self) -> bool:
        """If so, the articles must come in the seeded order, so that the first of them are a fair sample."""
        return bool(self._capped or self.precision)

    @property
    def is_paced(self) -> bool:
        return self._capped is not None

    async def admit(self, place: int) -> bool:
        while not self.is_closed and place >= self._horizon():
            await self._pace.changed.wait()
        return not self.is_closed

    def count_article(self) -> None:
        self.finished += 1
        if self._capped:
            cost = self._capped.cost()
            self.dollars_each = (self._capped.pool.ledger.spent if cost is None else cost) / self.finished
        if self.precision and self.precision.is_reached(self.finished):
            self.close()
        self._pace.notify()

    def close(self) -> None:
        """Start no more articles, and let the other systems go on without this one."""
        self.is_closed = True
        if self in self._pace.gates:
            self._pace.gates.remove(self)
        self._pace.notify()

    def _horizon(self) -> float:
        precise = self.precision.rule.horizon if self.precision else math.inf
        if not self._capped:
            return precise
        ledger = self._capped.pool.ledger
        return min(precise, self._pace.horizon((ledger.cap or 0) - ledger.spent))
