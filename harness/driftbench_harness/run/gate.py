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
        """Estimate how many articles these dollars bring every system to. The slowest may always do one more."""
        gates = sorted(self.gates, key=lambda gate: gate.finished)
        reach, dollars, dollars_per_article = math.inf, dollars / _MARGIN, 0.0
        if not gates[0].finished:  # nothing shows yet what its articles cost
            return 1
        for gate in gates:
            dollars += gate.finished * gate.dollars_per_article
            if dollars_per_article := dollars_per_article + gate.dollars_per_article:
                reach = min(reach, dollars // dollars_per_article)
        return max(reach, gates[0].finished + 1)


class Gate:
    """Admits a system's articles while the cap and --precision allow. With no arguments it admits all."""

    def __init__(self, resources: Resources | None = None, pace: Pace | None = None) -> None:
        self.finished = 0  # articles
        self.dollars_per_article = 0.0
        self.is_closed = False
        self.precision: Precision | None = None
        self._pace = pace or Pace()
        is_capped = resources and resources.pool.ledger.cap is not None and not resources.is_free
        self._capped = resources if is_capped else None
        if self._capped:
            self._pace.gates.append(self)

    @property
    def may_close(self) -> bool:
        """Tell whether the run may stop early. Its articles must then come in the seeded order, to be a fair draw."""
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
            self.dollars_per_article = (self._capped.pool.ledger.spent if cost is None else cost) / self.finished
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
