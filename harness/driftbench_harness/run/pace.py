"""Under a cap, start an article only if the money should last until every system has finished it.

The cap itself is kept by the budget. This keeps it from being spent on articles that stay half done, or on one
system alone.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from driftbench_core.calls.budget import Budget

from ..resources import Resources

_MARGIN = 1.5  # articles differ in cost


@dataclass(eq=False)
class Position:
    """One system's progress through the seeded order."""

    pace: "Pace"
    is_paced: bool
    finished: int = 0
    dollars_each: float | None = None  # for an article

    def horizon(self) -> float:
        """It may work on the articles before this place."""
        return self.pace.horizon() if self.is_paced else math.inf


class Pace:
    def __init__(self, budget: Budget | None) -> None:
        self.budget = budget
        self._positions: dict[Resources, Position] = {}
        self._changed = asyncio.Event()

    def expect(self, resources: Resources) -> Position:
        """From now on the others wait for this system."""
        if self.budget and not resources.is_free:
            return self._positions.setdefault(resources, Position(self, is_paced=True))
        return Position(self, is_paced=False)

    @contextmanager
    def keeping(self, resources: Resources) -> Iterator[Position]:
        try:
            yield self.expect(resources)
        finally:
            self._positions.pop(resources, None)
            self.notify()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed(self) -> None:
        await self._changed.wait()

    def is_unsized(self) -> bool:
        """Whether some system has not yet shown what an article costs."""
        return any(position.dollars_each is None for position in self._positions.values())

    def horizon(self) -> float:
        """The system that is furthest behind may always do one more article."""
        assert self.budget
        positions = sorted(self._positions.values(), key=lambda position: position.finished)
        reach, dollars, dollars_each = math.inf, (self.budget.cap - self.budget.spent) / _MARGIN, 0.0
        for position in positions:
            if position.dollars_each is None:
                return positions[0].finished + 1
            dollars += position.finished * position.dollars_each
            if dollars_each := dollars_each + position.dollars_each:
                reach = min(reach, dollars // dollars_each)
        return max(reach, positions[0].finished + 1)
