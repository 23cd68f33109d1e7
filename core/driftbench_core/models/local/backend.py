"""Local weights as a backend: concurrent requests are gathered into batches."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...calls.failures import CallFailed
from ...images import BadImage
from ..arguments import validated
from ..chat import Reply, Request, TokenCap
from ..spec import ModelSpec
from . import weights
from .options import DEFAULT_MAX_TOKENS, LocalOptions

if TYPE_CHECKING:
    from .engine import Engine, Job

DEFAULT_BATCH_SIZE = 16


class LocalBackend:
    tier: str | None = None

    def __init__(self, spec: ModelSpec, batch_size: int | None) -> None:
        options = validated(LocalOptions, spec.args, spec.name)
        device = weights.best_device(options.device)
        dtype = weights.best_dtype(device) if options.dtype == "auto" else options.dtype
        revision = weights.revision_of(spec.name, options.revision)
        self._options = options.model_copy(update={"device": device, "dtype": dtype, "revision": revision})
        self._name = spec.name
        self._engine: Engine | None = None
        self._waiting: list[tuple[Job, asyncio.Future[Reply]]] = []
        self._worker: asyncio.Task[None] | None = None
        self.concurrency = batch_size or DEFAULT_BATCH_SIZE
        folder = Path(spec.name).expanduser()
        self.identity: dict[str, Any] = {
            "name": folder.resolve().name if folder.is_dir() else spec.name,
            "endpoint": "local",
            "revision": revision,
            "parameters": self._parameters(options.max_tokens),
        }
        self.version_1_identity = self.identity
        self.cache_identity = self.identity | {"parameters": self._parameters(DEFAULT_MAX_TOKENS)}
        self.cap = TokenCap(options.max_tokens, is_default="max_tokens" not in spec.args)

    def check(self) -> None:
        """Nothing to check: `__init__` raises if the weights cannot be found."""

    async def check_key(self) -> None:
        """There is no key."""

    async def served_weights(self) -> None:
        """The revision is in the identity already."""

    def accepts(self, cached: Reply) -> bool:
        return True

    async def complete(self, request: Request, max_tokens: int | None) -> Reply:
        max_tokens = max_tokens or DEFAULT_MAX_TOKENS
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append(((request, max_tokens), reply))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return (await reply)._replace(max_tokens=max_tokens, parameters=self._parameters(max_tokens))

    async def close(self) -> None:
        self._engine = None

    def _parameters(self, max_tokens: int) -> dict[str, Any]:
        return self._options.model_dump(exclude={"device", "revision"}) | {"max_tokens": max_tokens}

    async def _work(self) -> None:
        while self._waiting:
            seen = 0
            while seen < len(self._waiting):  # let the batch fill
                seen = len(self._waiting)
                await asyncio.sleep(0.005)
            batch, self._waiting = self._waiting, []
            outcomes: list[Reply | Exception]
            try:
                outcomes = await asyncio.to_thread(self._answer, [job for job, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, reply), outcome in zip(batch, outcomes, strict=True):
                if reply.done():
                    continue
                if isinstance(outcome, Exception):
                    reply.set_exception(outcome)
                else:
                    reply.set_result(outcome)

    def _answer(self, jobs: "list[Job]") -> list[Reply | Exception]:
        """A batch that fails is split in two, so that a bad row fails alone and a batch too large for the GPU fits."""
        if self._engine is None:
            from .engine import Engine

            self._engine = Engine(self._name, self._options)
        try:
            return list(self._engine.answer(jobs))
        except (CallFailed, BadImage, RuntimeError, ValueError) as error:
            if len(jobs) == 1:
                return [CallFailed(str(error))]
        half = len(jobs) // 2
        return self._answer(jobs[:half]) + self._answer(jobs[half:])
