"""What a run lends to its detector and its judge: models, prompts and the cache."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from driftbench_core.cache import Cache
from driftbench_core.models import Model, ModelSpec, open_model
from driftbench_prompts import Prompts

Embedder = TypeVar("Embedder")


class Kit:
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

    async def open(self, role: str, spec: ModelSpec) -> Model:
        if role not in self.models:
            if repr(spec) not in self._opened:
                opening = open_model(
                    spec, self.cache, concurrency=self._concurrency, batch_size=self._batch_size, dry_run=self.dry_run
                )
                self._opened[repr(spec)] = await self.closing.enter_async_context(opening)
            self.models[role] = self._opened[repr(spec)].twin()
        return self.models[role]

    def embedder(self, kind: Callable[[str, Cache], Embedder], name: str) -> Embedder:
        """One copy of the weights, however many folds ask for them."""
        if (kind, name) not in self._embedders:
            self._embedders[kind, name] = kind(name, self.cache)
        embedder: Embedder = self._embedders[kind, name]
        return embedder
