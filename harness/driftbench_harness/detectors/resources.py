"""What a run lends to its detector and its judge: models, prompts and the cache."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from driftbench_core.calls.cache import Cache
from driftbench_core.models import Model, ModelSpec, open_model
from driftbench_prompts import Prompts

if TYPE_CHECKING:
    from driftbench_core.retrieval import Retriever, RetrieverName
    from driftbench_core.retrieval.local import Page

Embedder = TypeVar("Embedder")


class Resources:
    def __init__(
        self,
        cache: Cache,
        prompts: Prompts,
        *,
        concurrency: int | None = None,
        batch_size: int | None = None,
        dry_run: bool = False,
    ) -> None:
        self.cache = cache
        self.prompts = prompts
        self.dry_run = dry_run
        self.models: dict[str, Model] = {}  # by role: "model", "judge", or a detector's own
        self.closing = AsyncExitStack()
        self._concurrency = concurrency
        self._batch_size = batch_size
        self._opened: dict[str, Model] = {}
        self._embedders: dict[tuple[object, str], Any] = {}
        self._retrievers: list[Retriever] = []
        self._checking = asyncio.Lock()
        self._keys_checked = False

    async def open(self, role: str, spec: ModelSpec) -> Model:
        if role not in self.models:
            if repr(spec) not in self._opened:
                opening = open_model(
                    spec,
                    self.cache,
                    concurrency=self._concurrency,
                    batch_size=self._batch_size,
                    dry_run=self.dry_run,
                    before_paying=self._check_keys,
                )
                self._opened[repr(spec)] = await self.closing.enter_async_context(opening)
            self.models[role] = self._opened[repr(spec)].for_another_role()
        return self.models[role]

    async def open_retriever(self, name: "RetrieverName", pages: "Sequence[Page]") -> "Retriever":
        from driftbench_core.retrieval import open_retriever

        opening = open_retriever(name, self.cache, pages=pages, dry_run=self.dry_run)
        self._retrievers.append(await self.closing.enter_async_context(opening))
        return self._retrievers[-1]

    async def _check_keys(self) -> None:
        """Before the first paid call, and not sooner: a run that is wholly cached needs no key."""
        for model in self._opened.values():
            model.check()
        for retriever in self._retrievers:
            for service in retriever.services:
                service.check()
        async with self._checking:
            if len(self._opened) > 1 and not self._keys_checked:  # a lone model's first call checks its key
                for model in self._opened.values():
                    await model.check_key()
            self._keys_checked = True

    def embedder(self, kind: Callable[[str, Cache], Embedder], name: str) -> Embedder:
        """One copy of the weights, however many folds ask for them."""
        if (kind, name) not in self._embedders:
            self._embedders[kind, name] = kind(name, self.cache)
        embedder: Embedder = self._embedders[kind, name]
        return embedder
