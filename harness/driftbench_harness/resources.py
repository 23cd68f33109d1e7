"""What a run lends to its detector, its defences and its tasks: models, prompts and the cache."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from driftbench_core.calls.batches import Batcher, Vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.models import Model, ModelSpec
from driftbench_core.models.cost.prices import GivenPrice
from driftbench_core.models.local.embedding import DEFAULT_TEXT_EMBEDDER, SentenceEncoder
from driftbench_prompts import Prompts

from .options import ModelOptions
from .pool import Pool

if TYPE_CHECKING:
    from driftbench_core.retrieval import Retriever, RetrieverName
    from driftbench_core.retrieval.local import Page


class Resources:
    def __init__(
        self,
        pool: Pool,
        prompts: Prompts,
        options: ModelOptions | None = None,
        prices: Mapping[str, GivenPrice] | None = None,
    ) -> None:
        self.pool = pool
        self.cache = pool.ledger.cache
        self.prompts = prompts
        self.dry_run = pool.dry_run
        self.models: dict[str, Model] = {}  # by role: "model", "judge", or a detector's own
        self.retrievers: list[Retriever] = []
        self.most_planted = 0  # items that a condition of the run adds to one evidence list
        self._options = options or ModelOptions()
        self._prices = prices or {}  # by role
        self._checking = asyncio.Lock()
        self._keys_checked = False

    async def open(self, role: str, spec: ModelSpec) -> Model:
        if role not in self.models:
            options = self._options
            # A model has one price, whatever its role and its parameters.
            same = (name for name, other in self.models.items() if other.spec.address == spec.address)
            client = await self.pool.client(
                spec,
                role=role,
                concurrency=options.concurrency,
                batch_size=options.batch_size,
                batch_api=options.batch_api,
                price=self._prices.get(role) or next(filter(None, map(self._prices.get, same)), None),
            )
            self.models[role] = Model(client, dry_run=self.dry_run, before_paying=self._check_keys)
        return self.models[role]

    async def open_retriever(self, name: RetrieverName, pages: Sequence[Page]) -> Retriever:
        self.retrievers.append(replace(await self.pool.retriever(name, pages), searched={}))
        return self.retrievers[-1]

    async def _check_keys(self) -> None:
        """Check every key before the first paid call, and not sooner: a fully cached run needs none."""
        if self._keys_checked:
            return
        backends = list(dict.fromkeys(model.client.backend for model in self.models.values()))
        for backend in backends:
            backend.check()
        for retriever in self.retrievers:
            for service in retriever.services:
                service.check()
        async with self._checking:
            if len(backends) > 1 and not self._keys_checked:  # a lone model's first call checks its key
                for backend in backends:
                    await backend.check_key()
            self._keys_checked = True

    @contextmanager
    def cached_replies_only(self) -> Iterator[None]:
        """Within the block, a request that is not in the cache raises `NotCached`, and no usage is counted."""
        paying = self.models
        self.models = {role: Model(model.client, dry_run=True) for role, model in paying.items()}
        try:
            yield
        finally:
            self.models = paying

    @property
    def is_free(self) -> bool:
        searches = any(retriever.services for retriever in self.retrievers)
        return not searches and all(model.client.meter.is_free for model in self.models.values())

    def cost(self) -> float | None:
        """Add up the dollars for all the replies and searches that were used, cached or not. None if not known."""
        parts = [model.usage.dollars() for model in self.models.values()]
        searches = sum(price for retriever in self.retrievers for price in retriever.searched.values())
        return None if None in parts else round(sum(filter(None, parts)) + searches, 9)

    def local_model[Local](self, kind: Callable[[str, Cache], Local], name: str) -> Local:
        """Load the weights once, however many folds and defences ask for them."""
        model: Local = self.pool.shared((kind, name), lambda: kind(name, self.cache))
        return model

    def batcher(self, compute: Callable[[list[Any]], Vectors]) -> Batcher[Any]:
        """Give the method's one batcher, so that the requests of all folds and defences share their batches."""
        return self.pool.shared(compute, lambda: Batcher(compute))

    def text_embedder(self, name: str = DEFAULT_TEXT_EMBEDDER) -> tuple[Batcher[str], dict[str, str]]:
        """Return an async function from texts to unit vectors, and the identity of its model."""
        encoder = self.local_model(SentenceEncoder, name)
        return self.batcher(encoder.texts), encoder.identity
