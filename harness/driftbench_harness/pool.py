"""What all the systems of one command share: the cache, the ledger, and each open model."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from driftbench_core.calls.cache import Cache
from driftbench_core.calls.ledger import Ledger
from driftbench_core.data.dataset import Dataset
from driftbench_core.files import digest
from driftbench_core.models import ModelSpec
from driftbench_core.models.client import Client, open_client
from driftbench_core.models.spec import check_key_has_one_server

if TYPE_CHECKING:
    from driftbench_core.retrieval import Retriever, RetrieverName
    from driftbench_core.retrieval.local import Page


class Pool:
    def __init__(self, ledger: Ledger, *, dry_run: bool = False) -> None:
        self.ledger = ledger
        self.dry_run = dry_run
        self.closing = AsyncExitStack()
        self._shared: dict[Hashable, Any] = {}
        self._specs: list[ModelSpec] = []
        self._opening = asyncio.Lock()
        self._working = 0  # systems
        self._turn = asyncio.Condition()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Let a system fit and show its posts, beside any others."""
        async with self._turn:
            self._working += 1
        try:
            yield
        finally:
            self._working -= 1
            async with self._turn:
                self._turn.notify_all()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Wait until no system is working, and let none start. They may share the state of a user's file."""
        async with self._turn:
            await self._turn.wait_for(lambda: not self._working)
            yield

    async def client(self, spec: ModelSpec, *, batch_api: bool, **options: Any) -> Client:
        self._specs.append(spec)
        check_key_has_one_server(self._specs)  # a detector may open a model of its own
        opening = open_client(spec, self.ledger, batch_api=batch_api, **options)
        return await self._open_once((repr(spec), batch_api and spec.has_batch_api), opening)

    async def retriever(self, name: RetrieverName, pages: Sequence[Page]) -> Retriever:
        from driftbench_core.retrieval import open_retriever

        opening = open_retriever(name, self.ledger, pages=pages, dry_run=self.dry_run)
        return await self._open_once((name, digest(pages)), opening)

    def shared[Shared](self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        if key not in self._shared:
            self._shared[key] = make()
        return cast(Shared, self._shared[key])

    async def _open_once[Shared](self, key: Hashable, opening: AbstractAsyncContextManager[Shared]) -> Shared:
        async with self._opening:
            if key not in self._shared:
                self._shared[key] = await self.closing.enter_async_context(opening)
        return cast(Shared, self._shared[key])


@asynccontextmanager
async def open_pool(
    dataset: Dataset, cache_dir: str | Path | None, max_cost: float | None, *, dry_run: bool
) -> AsyncIterator[Pool]:
    # Adding planted texts leaves the other posts, and so their replies, as they were.
    first_version = next(iter(dataset.manifest.extends), dataset.manifest.fingerprint)
    with (
        closing(Cache(cache_dir)) as cache,
        closing(Ledger(cache, None if dry_run else max_cost, first_version)) as ledger,
    ):
        async with (pool := Pool(ledger, dry_run=dry_run)).closing:
            yield pool
