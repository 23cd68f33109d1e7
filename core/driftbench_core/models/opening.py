"""From a spec to an open model."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ..calls.budget import Budget
from ..calls.cache import Cache
from ..calls.caller import Caller
from ..errors import DriftBenchError, require
from ..files import digest
from .api.backend import ApiBackend
from .chat import Backend
from .cost.meter import Meter
from .cost.prices import BATCH, GivenPrice, find_price, no_price
from .model import Model
from .spec import ModelSpec


@asynccontextmanager
async def open_model(
    spec: ModelSpec,
    cache: Cache,
    *,
    role: str = "model",
    concurrency: int | None = None,
    batch_size: int | None = None,
    dry_run: bool = False,
    price: GivenPrice | None = None,
    budget: Budget | None = None,
    batch_api: bool = False,
    beside: Iterable[Model] = (),
) -> AsyncIterator[Model]:
    """On the way out, for whatever reason, replies still in flight are awaited and cached.

    `beside` are open models with the same `batch_api`, which stay open for longer.
    """
    backend: Backend
    if spec.provider == "hf":
        require("local", "torch", "transformers")
        from .local.backend import LocalBackend

        backend = LocalBackend(spec, batch_size, cache)
    else:
        backend = ApiBackend(spec, concurrency)
    batch_api = batch_api and spec.has_batch_api
    meter = Meter(spec, find_price(spec, price), BATCH if batch_api else backend.tier)
    if budget and meter.price is None:
        raise no_price(role, spec.name)
    if backend.cap.tokens is None and ((budget and not meter.is_free) or (batch_api and spec.follows == "anthropic")):
        needing = "--max-cost" if budget else "A Message Batch"
        raise DriftBenchError(f"{needing} needs a limit on a reply. Take max_tokens=none out of {spec.args_flag}.")
    caller = Caller(cache, backend.concurrency, cache_only=dry_run or batch_api, budget=budget)
    async with AsyncExitStack() as closing:
        closing.push_async_callback(backend.close)
        model = Model(backend, caller, meter, await _changed_weights(backend, cache), dry_run=dry_run)
        if other := next(filter(model.shares_replies_with, beside), None):
            model.join(other)
        elif not batch_api:
            model.warn_of_open_batches()
        elif not dry_run and isinstance(backend, ApiBackend):
            closing.push_async_callback(model.use_batches(backend, budget).close)
        closing.push_async_callback(model.caller.drain)
        yield model


async def _changed_weights(backend: Backend, cache: Cache) -> dict[str, Any] | None:
    """The weights that a server lists, unless they are the first that this cache saw under the model's name."""
    first, last = (digest(when, backend.identity["endpoint"], backend.identity["name"]) for when in ("first", "last"))
    if weights := await backend.served_weights():
        for key in (last,) if cache.note(first) else (first, last):
            cache.put_note(key, json.dumps(weights, sort_keys=True))
    # A server that is down is taken to hold what it last held, so that a run can be scored again without it.
    listed = cache.note(last)
    return json.loads(listed) if listed and listed != cache.note(first) else None
