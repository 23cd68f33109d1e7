"""Local weights as a backend: concurrent requests are gathered into batches."""

import asyncio
import json
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...calls.cache import Cache
from ...errors import DriftBenchError
from ...files import digest
from ..arguments import validated
from ..chat import Backend, Reply, Request
from ..spec import ModelSpec
from . import rotary, weights
from .options import CONTINUOUS_BATCH_SIZE, DEFAULT_MAX_TOKENS, Job, LocalOptions

if TYPE_CHECKING:
    from .engine import Engine, Finished

# Each thread that calls torch gets OpenMP threads of its own, and with more of those than cores all slow down.
_ENGINE_THREAD = ThreadPoolExecutor(1, "local-models")


class LocalBackend(Backend):
    def __init__(self, spec: ModelSpec, batch_size: int | None, cache: Cache) -> None:
        options = validated(LocalOptions, spec.args, spec.name)
        device = weights.best_device(options.device)
        dtype = weights.best_dtype(device) if options.dtype == "auto" else options.dtype
        revision = weights.revision_of(spec.name, options.revision)
        self._options = options.model_copy(update={"device": device, "dtype": dtype, "revision": revision})
        self._name = spec.name
        self._engine: Engine | None = None
        self._is_closing = False
        self._batch_size = batch_size
        self._waiting: deque[Job] = deque()  # the engine's thread takes them from here
        self._replies: dict[Job, asyncio.Future[Reply]] = {}  # of all that have not ended
        self._worker: asyncio.Task[None] | None = None
        self.concurrency = batch_size or CONTINUOUS_BATCH_SIZE
        folder = Path(spec.name).expanduser()
        self.identity = {
            "name": folder.resolve().name if folder.is_dir() else spec.name,
            "endpoint": "local",
            "revision": revision,
            "parameters": self._parameters(options.max_tokens),
        } | _special_handling(spec.name, self._options, cache)
        self.version_1_identity = self.identity
        self.cache_identity = self.identity | {"parameters": self._parameters(DEFAULT_MAX_TOKENS)}
        self.max_tokens, self.has_default_cap = options.max_tokens, "max_tokens" not in spec.args

    def accepts(self, cached: Reply) -> bool:
        return not math.isnan(cached.fake_probability or 0)

    async def complete(self, request: Request, max_tokens: int | None, shares_image: bool = False) -> Reply:
        max_tokens = DEFAULT_MAX_TOKENS if max_tokens is None else max_tokens
        self._waiting.append(job := Job(request, max_tokens))
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._replies[job] = reply
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return (await reply)._replace(max_tokens=max_tokens, parameters=self._parameters(max_tokens))

    async def close(self) -> None:
        self._is_closing = True
        self._unload_if_idle()

    def _unload_if_idle(self) -> None:
        """Drop the engine after `close`, unless another role's requests are still in its batch."""
        if self._is_closing and not self._replies:
            self._engine, self._is_closing = None, False

    def _parameters(self, max_tokens: int) -> dict[str, Any]:
        return self._options.model_dump(exclude={"device", "revision"}) | {"max_tokens": max_tokens}

    async def _work(self) -> None:
        while self._replies:
            seen = 0
            while seen < len(self._waiting):  # let the batch fill
                seen = len(self._waiting)
                await asyncio.sleep(0.005)
            finished: Sequence[tuple[Job, Reply | Exception]]
            try:
                finished = await asyncio.get_running_loop().run_in_executor(_ENGINE_THREAD, self._advance)
            except Exception as error:
                stop = _as_stop(self._name, error)
                finished, self._engine = [(job, stop) for job in self._replies], None
                self._waiting.clear()
            for job, result in finished:
                if (reply := self._replies.pop(job)).done():
                    continue
                if isinstance(result, Exception):
                    reply.set_exception(result)
                else:
                    reply.set_result(result)
        self._unload_if_idle()

    def _advance(self) -> Finished:
        if self._engine is None:
            from .engine import Engine

            self._engine = Engine(self._name, self._options, self._batch_size)
        return self._engine.advance(self._waiting)


def _as_stop(name: str, error: Exception) -> DriftBenchError:
    return error if isinstance(error, DriftBenchError) else DriftBenchError(f"{name} failed: {error}")


def _special_handling(name: str, options: LocalOptions, cache: Cache) -> dict[str, Any]:
    """Identity entries for the few models that need care. Replies that were cached without it may be wrong."""
    key = digest("special handling", options.model_dump())
    if noted := cache.note(key):  # so that a cached run need not import transformers
        return dict(json.loads(noted))
    from .prompting import Prompter

    try:
        prompter = Prompter(name, options.revision or "", options)
    except Exception as error:  # a chat template can raise anything
        raise _as_stop(name, error) from None
    entries = {
        "thinking": prompter.handles_thinking and ("off" if options.constrain else "allowed"),
        "overflow_checked": options.dtype == "float16",  # an overflow after the label leaves no trace in a reply
        "rotary_switch": rotary.switch_length(prompter.config),
    }
    needed = {name: value for name, value in entries.items() if value}
    cache.put_note(key, json.dumps(needed))
    return needed
