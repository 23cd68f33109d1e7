"""What a run lends to its detector, its defences and its tasks: models, prompts and the cache."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from driftbench_core.calls.batches import Batcher, Vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.models import Model, ModelSpec, open_model
from driftbench_core.models.local.embedding import DEFAULT_TEXT_EMBEDDER, SentenceEncoder
from driftbench_prompts import Prompts

if TYPE_CHECKING:
    from driftbench_core.retrieval import Retriever, RetrieverName
    from driftbench_core.retrieval.local import Page

Local = TypeVar("Local")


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
        self._local: dict[tuple[object, str], Any] = {}
        self._batchers: dict[object, Batcher[Any]] = {}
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

    def local_model(self, kind: Callable[[str, Cache], Local], name: str) -> Local:
        """One copy of the weights, however many folds and defences ask for them."""
        if (kind, name) not in self._local:
            self._local[kind, name] = kind(name, self.cache)
        model: Local = self._local[kind, name]
        return model

    def batcher(self, compute: Callable[[list[Any]], Vectors]) -> Batcher[Any]:
        """One for each method, so that the requests of all folds and defences share their batches."""
        return self._batchers.setdefault(compute, Batcher(compute))

    def text_embedder(self, name: str = DEFAULT_TEXT_EMBEDDER) -> tuple[Batcher[str], dict[str, str]]:
        """An async function from texts to unit vectors, and the identity of its model."""
        encoder = self.local_model(SentenceEncoder, name)
        return self.batcher(encoder.texts), encoder.identity
