"""Local weights as a backend: concurrent requests are gathered into batches."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveInt

from ..calls import CallFailed
from ..images import BadImage
from . import weights
from .chat import Reply, Request
from .spec import ModelSpec, validated

if TYPE_CHECKING:
    from .engine import Engine

DEFAULT_BATCH_SIZE = 16


class LocalOptions(BaseModel):
    """`--model_args`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    max_tokens: PositiveInt = 128  # for each free text of a reply
    temperature: NonNegativeFloat = 0
    constrain: bool = True
    image_splitting: bool = False  # SmolVLM's own default makes 17 images of one
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str | None = None
    revision: str | None = None


class LocalBackend:
    def __init__(self, spec: ModelSpec, batch_size: int | None) -> None:
        options = validated(LocalOptions, spec.args, spec.name)
        device = weights.best_device(options.device)
        dtype = weights.best_dtype(device) if options.dtype == "auto" else options.dtype
        revision = weights.revision_of(spec.name, options.revision)
        self._options = options.model_copy(update={"device": device, "dtype": dtype, "revision": revision})
        self._name = spec.name
        self._engine: Engine | None = None
        self._waiting: list[tuple[Request, asyncio.Future[Reply]]] = []
        self._worker: asyncio.Task[None] | None = None
        self.concurrency = batch_size or DEFAULT_BATCH_SIZE
        folder = Path(spec.name).expanduser()
        self.identity: dict[str, Any] = {
            "name": folder.resolve().name if folder.is_dir() else spec.name,
            "endpoint": "local",
            "revision": revision,
            "parameters": self._options.model_dump(exclude={"device", "revision"}),
        }

    def check(self) -> None:
        """Finding the revision has shown that the weights can be had."""

    async def complete(self, request: Request) -> Reply:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await reply

    async def close(self) -> None:
        self._engine = None

    async def _work(self) -> None:
        while self._waiting:
            seen = 0
            while seen < len(self._waiting):  # let the batch fill
                seen = len(self._waiting)
                await asyncio.sleep(0.005)
            batch, self._waiting = self._waiting, []
            outcomes: list[Reply | Exception]
            try:
                outcomes = await asyncio.to_thread(self._answer, [request for request, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, reply), outcome in zip(batch, outcomes, strict=True):
                if reply.done():
                    continue
                if isinstance(outcome, Exception):
                    reply.set_exception(outcome)
                else:
                    reply.set_result(outcome)

    def _answer(self, requests: list[Request]) -> list[Reply | Exception]:
        """A batch that fails is halved, which finds the one bad row and gets past a full GPU."""
        if self._engine is None:
            from .engine import Engine

            self._engine = Engine(self._name, self._options)
        try:
            return list(self._engine.answer(requests))
        except (CallFailed, BadImage, RuntimeError, ValueError) as error:
            if len(requests) == 1:
                return [CallFailed(str(error))]
        half = len(requests) // 2
        return self._answer(requests[:half]) + self._answer(requests[half:])
