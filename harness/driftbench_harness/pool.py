"""What all the systems of one command share: the cache, the cap, and each open model."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from driftbench_core.calls.budget import Budget
from driftbench_core.calls.cache import Cache
from driftbench_core.files import digest
from driftbench_core.models import Model, ModelSpec, open_model
from driftbench_core.models.spec import check_key_has_one_server

if TYPE_CHECKING:
    from driftbench_core.retrieval import Retriever, RetrieverName
    from driftbench_core.retrieval.local import Page

Shared = TypeVar("Shared")


class Pool:
    def __init__(self, cache: Cache, budget: Budget | None = None, *, dry_run: bool = False) -> None:
        self.cache = cache
        self.budget = budget
        self.dry_run = dry_run
        self.closing = AsyncExitStack()
        self._shared: dict[Hashable, Any] = {}
        self._models: dict[bool, list[Model]] = {False: [], True: []}  # by whether they use batches
        self._specs: list[ModelSpec] = []
        self._opening = asyncio.Lock()

    async def model(self, spec: ModelSpec, *, batch_api: bool, **options: Any) -> Model:
        self._specs.append(spec)
        check_key_has_one_server(self._specs)  # a detector may open a model of its own
        batch_api = batch_api and spec.has_batch_api
        options |= {"dry_run": self.dry_run, "budget": self.budget, "beside": (beside := self._models[batch_api])}
        opening = open_model(spec, self.cache, batch_api=batch_api, **options)
        if (model := await self._entered((repr(spec), batch_api), opening)) not in beside:
            beside.append(model)
        return model

    async def retriever(self, name: "RetrieverName", pages: "Sequence[Page]") -> "Retriever":
        from driftbench_core.retrieval import open_retriever

        opening = open_retriever(name, self.cache, pages=pages, dry_run=self.dry_run, budget=self.budget)
        return await self._entered((name, digest(pages)), opening)

    def shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        if key not in self._shared:
            self._shared[key] = make()
        found: Shared = self._shared[key]
        return found

    async def _entered(self, key: Hashable, opening: AbstractAsyncContextManager[Shared]) -> Shared:
        async with self._opening:
            if key not in self._shared:
                self._shared[key] = await self.closing.enter_async_context(opening)
        found: Shared = self._shared[key]
        return found


@asynccontextmanager
async def open_pool(cache_dir: str | Path | None, max_cost: float | None, *, dry_run: bool) -> AsyncIterator[Pool]:
    async with AsyncExitStack() as stack:
        cache = stack.enter_context(closing(Cache(cache_dir)))
        budget = None if max_cost is None or dry_run else stack.enter_context(closing(Budget(cache, max_cost)))
        pool = Pool(cache, budget, dry_run=dry_run)
        async with pool.closing:
            yield pool
