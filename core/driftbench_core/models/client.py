"""One model at one service: what every role and system that uses it shares."""

import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from functools import cache, partial
from typing import Any

from ..calls.cache import Cache
from ..calls.caller import Call, Caller
from ..calls.failures import MaybeBilled
from ..calls.ledger import Claimed, Ledger
from ..errors import DriftBenchError, require
from ..files import digest
from .api.backend import ApiBackend
from .batch.queue import BatchQueue
from .batch.results import ResultReader
from .chat import Backend, Request
from .cost.meter import Meter
from .cost.prices import BATCH, GivenPrice, find_price, no_price
from .prompt_cache import CacheUse, PromptCache
from .reply_store import ReplyStore, encoded
from .spec import ModelSpec
from .token_cap import TokenCap
from .usage import Usage


class Client:
    def __init__(self, backend: Backend, meter: Meter, ledger: Ledger, weights: dict[str, Any]) -> None:
        self.backend = backend
        self.meter = meter
        self.ledger = ledger
        self.identity = backend.identity | weights
        self.store = ReplyStore(ledger.cache, backend, weights)
        self.token_cap = TokenCap(self.identity["name"], backend.max_tokens, backend.has_default_cap)
        account = ledger.open_account(*meter.spec.address)
        self._caller = Caller(ledger, account, backend.concurrency)
        self._prompt_cache = PromptCache()
        self._batches = None
        if isinstance(backend, ApiBackend):  # also without --batch-api, since a call may be in an earlier batch
            self._batches = BatchQueue(ResultReader(backend, meter, ledger, self.store, self.token_cap), account)

    def prompt_cache_use(self, key: str, request: Request) -> AbstractAsyncContextManager[CacheUse]:
        """Decide how a request uses the prompt cache. A batch runs in no known order, so it never does."""
        if request.images and self.meter.tier != BATCH and self.meter.cacheable_tokens(request):
            return self._prompt_cache.sending(key, request)
        return nullcontext(CacheUse.NONE)

    async def pay(self, key: str, request: Request, superseded: bytes | None, usage: Usage) -> bytes | None:
        """Get a request's entry from the service. None, or `superseded`, means that it has to be asked for again."""
        if self._batches:
            self._batches.resume(usage)
            if self.meter.tier == BATCH:
                return await self._batches.add(key, request, superseded, usage)
        async with self.prompt_cache_use(key, request) as use:
            max_cost = cache(partial(self.meter.max_cost, request))
            send = partial(self._send, request, use is not CacheUse.NONE, usage)
            size = sum(map(len, request.images))
            try:
                call = Call(key, send, lambda: max_cost(self.token_cap.tokens), self._billed, superseded, size)
                return await self._caller.call(call)
            except Claimed as claim:
                batch = claim.batch
        assert self._batches
        return await self._batches.wait_for(key, usage, batch)

    async def close(self) -> None:
        """Wait until the replies in flight are in the cache."""
        await self._caller.drain()
        if self._batches:
            await self._batches.close()

    async def _send(self, request: Request, shares_image: bool, usage: Usage) -> bytes:
        try:
            reply = await self.backend.complete(request, self.token_cap.tokens, shares_image)
        except MaybeBilled:
            usage.add_lost()
            raise
        usage.add_paid(reply)
        self.token_cap.should_ask_again(reply)  # raises the cap now, so that queued requests are not cut off too
        return encoded(reply)

    def _billed(self, stored: bytes) -> float | None:
        return self.meter.billed(reply) if (reply := self.store.decoded(stored)) else None


@asynccontextmanager
async def open_client(
    spec: ModelSpec,
    ledger: Ledger,
    *,
    role: str = "model",
    concurrency: int | None = None,
    batch_size: int | None = None,
    price: GivenPrice | None = None,
    batch_api: bool = False,
) -> AsyncIterator[Client]:
    """Open a client. On the way out, for whatever reason, replies in flight are awaited and cached."""
    backend: Backend
    if spec.provider == "hf":
        require("local", "torch", "transformers")
        from .local.backend import LocalBackend

        backend = LocalBackend(spec, batch_size, ledger.cache)
    else:
        backend = ApiBackend(spec, concurrency)
    batch_api, is_capped = batch_api and spec.has_batch_api, ledger.cap is not None
    meter = Meter(spec, find_price(spec, price), BATCH if batch_api else backend.tier)
    if is_capped and meter.price is None:
        raise no_price(role, spec.name)
    needs_token_cap = (is_capped and not meter.is_free) or (batch_api and spec.follows == "anthropic")
    if needs_token_cap and backend.max_tokens is None:
        needing = "--max-cost" if is_capped else "A Message Batch"
        raise DriftBenchError(f"{needing} needs a limit on a reply. Take max_tokens=none out of {spec.args_flag}.")
    async with AsyncExitStack() as closing:
        closing.push_async_callback(backend.close)
        client = Client(backend, meter, ledger, await _changed_weights(backend, ledger.cache))
        closing.push_async_callback(client.close)
        yield client


async def _changed_weights(backend: Backend, cache: Cache) -> dict[str, Any]:
    """The weights that a server lists, unless they are the first that this cache saw under the model's name."""
    first, last = (digest(when, backend.identity["endpoint"], backend.identity["name"]) for when in ("first", "last"))
    if weights := await backend.served_weights():
        if not cache.note(first):
            cache.put_note(first, json.dumps(weights, sort_keys=True))
        cache.put_note(last, json.dumps(weights, sort_keys=True))
    # A server that is down is taken to hold what it last held, so that a run can be scored again without it.
    listed = cache.note(last)
    return {"weights": json.loads(listed)} if listed and listed != cache.note(first) else {}
