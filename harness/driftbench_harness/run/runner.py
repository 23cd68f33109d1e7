"""Take a system through a plan's articles, until they end, the cap is reached or the figures are precise enough."""

import math
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from driftbench_core import loop
from driftbench_core.calls.failures import OverBudget
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.usage import counting_later
from driftbench_core.progress import progress

from ..contracts.sample import Sample
from .article import examine_article, unpaid_in
from .evaluator import Evaluator
from .pace import Pace, Position
from .plan import Plan, PlannedArticle
from .precision import Precision

_UNSTATED_CALLS = 3  # a guess for a detector with no `most_calls`, to size the first round of batches
_MOST_IMAGE_BYTES = 250_000_000  # of the articles that are being worked on


class Examined(NamedTuple):
    rows: int
    samples: list[Sample]
    usage: list[Callable[[], None]]  # counts its replies as used


class Runner:
    """Only the articles being worked on are in memory. Those that are kept are always the first of the order."""

    def __init__(
        self,
        plan: Plan,
        evaluator: Evaluator,
        keep: Callable[[Sample], object],
        title: str,
        position: Position | None = None,
        precision: Precision | None = None,
    ) -> None:
        self.is_over_budget = False
        self._plan = plan
        self._evaluator = evaluator
        self._resources = evaluator.resources
        self._keep = keep
        self._title = title
        self._position = position or Position(Pace(None), is_paced=False)
        self._precision = precision
        self._queues = {model.batches for model in self._resources.models.values() if model.batches}
        self._has_stopped = False
        self._is_waiting = False  # an article of this round waits for a batch
        self._awaited: set[str] = set()  # the keys for which the first such article waits
        self._replaced = 0

    @property
    def finished(self) -> int:
        return self._position.finished

    async def run(self) -> None:
        with progress(self._title, len(self._plan.ids), "rows") as self._progress:
            if self._queues:
                await self._run_in_rounds()
            elif self._position.is_paced or self._precision:
                await self._round(self._in_seeded_order(len(self._plan.order)))
            else:
                await self._round(enumerate(self._plan.articles()))
        for model in self._resources.models.values() if self.is_over_budget else ():
            await model.caller.idle()  # so that what was paid is counted in full

    async def _run_in_rounds(self) -> None:
        """Each round goes as far as the cache allows, and leaves the next calls of every article to a batch."""
        end = 0
        while not self._has_stopped and self.finished < len(self._plan.order):
            await loop.together(queue.settle() for queue in self._queues)
            if self.finished >= end:
                await self._admit(self.finished)
                end = int(min(self._horizon(), len(self._plan.order)))
            is_unsized = self._position.is_paced and self._position.dollars_each is None
            await self._round(self._in_seeded_order(end))
            if is_unsized and self._position.dollars_each is not None:  # the first article has shown how many fit
                while self._position.pace.is_unsized():
                    await self._position.pace.changed()
                end = int(min(max(self._horizon(), end), len(self._plan.order)))
                await self._round(self._in_seeded_order(end))
            if self._is_waiting:
                await self._resources.check_keys()

    def _in_seeded_order(self, end: int) -> Iterator[tuple[int, PlannedArticle]]:
        places = takewhile(lambda _: not self._has_stopped, range(self.finished, end))
        return ((place, self._plan.article_at(place, self._resources.cache.folder)) for place in places)

    async def _round(self, articles: Iterator[tuple[int, PlannedArticle]]) -> None:
        self._is_waiting = False
        await loop.each(articles, self._examine, self._take, self._width(), _share_of_memory)

    def _width(self) -> int:
        """Twice the concurrency keeps the service busy while some articles wait for their slowest call.

        An article is at least one call, so where each has many rows, fewer are enough.
        """
        concurrency = max((model.caller.concurrency for model in self._resources.models.values()), default=8)
        return concurrency if len(self._plan.ids) > 4 * len(self._plan.order) else 2 * concurrency

    def _horizon(self) -> float:
        return min(self._position.horizon(), self._precision.rule.horizon if self._precision else math.inf)

    async def _admit(self, place: int) -> None:
        while not self._has_stopped and place >= self._horizon():
            await self._position.pace.changed()

    async def _examine(self, item: tuple[int, PlannedArticle]) -> Examined | None:
        place, planned = item
        if not self._queues:
            await self._admit(place)
        if self._has_stopped:
            return None
        with counting_later() as usage:
            return Examined(len(planned.stored), await examine_article(planned, self._plan, self._evaluator), usage)

    def _take(self, examined: Examined | None) -> None:
        if examined is None or self._has_stopped or self._is_waiting:
            return
        unpaid = [] if self._resources.dry_run else unpaid_in(examined.samples)
        if any(isinstance(call, OverBudget) for call in unpaid):
            self._has_stopped = self.is_over_budget = True
        elif unpaid:
            self._is_waiting = True
            self._check_progress()
            self._awaited = {call.key for call in unpaid}
            if self._position.dollars_each is None:
                calls = self._evaluator.detector.most_calls or _UNSTATED_CALLS
                self._position.dollars_each = calls * sum(call.most_dollars for call in set(unpaid))
        else:
            self._accept(examined)
        self._position.pace.notify()

    def _check_progress(self) -> None:
        """A round finds its replies by asking for them again, so prompts that vary would be paid for without end."""
        before, self._replaced = self._replaced, sum(queue.replaced for queue in self._queues)
        if before < self._replaced:  # a longer reply changes the prompts that quote it
            return
        if self._awaited and all(any(key in queue.unread for queue in self._queues) for key in self._awaited):
            raise DriftBenchError(
                "--batch-api needs the same prompts for the same post, and these changed from one round to the next. "
                "Seed whatever is random in the detector, its defences or the attacks, or drop --batch-api."
            )

    def _accept(self, examined: Examined) -> None:
        self._awaited = set()
        for count in examined.usage:
            count()
        for sample in examined.samples:
            self._keep(sample)
        self._progress.update(examined.rows)
        self._position.finished += 1
        if budget := self._position.pace.budget:
            cost = self._resources.cost()
            self._position.dollars_each = (budget.spent if cost is None else cost) / self.finished
        if self._precision and self._precision.is_reached(self.finished):
            self._has_stopped = True


def _share_of_memory(item: tuple[int, PlannedArticle]) -> float:
    return sum(len(row.image or b"") for row in item[1].article.rows) / _MOST_IMAGE_BYTES
