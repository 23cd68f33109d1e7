"""A chat model in one role: it answers from the cache where it can, and counts what the role uses."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from ..calls.attempts import record_answer
from ..calls.failures import CallFailed
from ..calls.ledger import Ledger
from .chat import Reply, Request
from .client import Client, open_client
from .cost.forecast import Forecast
from .cut_prompts import was_cut
from .spec import ModelSpec
from .usage import Usage


class Model:
    def __init__(
        self, client: Client, *, dry_run: bool = False, before_paying: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self.client = client
        self.spec = client.meter.spec
        self.usage = Usage(client.meter.price)
        self.forecast = Forecast(client.meter, client.backend.max_tokens) if dry_run else None
        self._before_paying = before_paying

    async def ask(self, request: Request) -> Reply:
        """Answer from the cache, or pay for a reply. Raises `CallFailed` when this request gets no answer."""
        key, stored = self.client.store.find(request)
        while not (reply := self._usable(key, request, stored)):
            if self.forecast:
                async with self.client.prompt_cache_use(key, request) as use:
                    self.forecast.add_unpaid(key, request, use)
                return self.forecast.placeholder(request)
            if self._before_paying:
                await self._before_paying()
            stored = await self.client.pay(key, request, stored, self.usage)
        if self.forecast:
            self.forecast.add_cached(key, request, reply)
        count = partial(self.usage.add_used, key, reply, reused=key not in self.client.ledger.paid)
        record_answer((self.usage, key, reply.max_tokens), count)
        return reply

    def as_used(self) -> dict[str, Any]:
        """The identity, with the parameters that most replies were really sent with."""
        sent = self.usage.sent()
        return self.client.identity | ({"parameters": sent[0]["parameters"]} if sent else {})

    def _usable(self, key: str, request: Request, stored: bytes | None) -> Reply | None:
        """The stored reply, or None if the request has to be sent. A bad reply is paid for once, and then fails."""
        if (reply := self.client.store.decoded(stored)) is None:
            problem = f"the reply cannot be stored: {(stored or b'')[:200]!r}"
        elif self.spec.provider == "server" and was_cut(request.text, reply.input_tokens):
            problem = (
                f"the server read only {reply.input_tokens:,} tokens of a longer prompt. "
                "Its context length is probably too low: raise it."
            )
        else:
            return None if self.client.token_cap.should_ask_again(reply) else reply
        if stored and key in self.client.ledger.paid:
            raise CallFailed(problem)
        return None


@asynccontextmanager
async def open_model(spec: ModelSpec, ledger: Ledger, *, dry_run: bool = False, **options: Any) -> AsyncIterator[Model]:
    """A model with a client of its own. `options` are those of `open_client`."""
    async with open_client(spec, ledger, **options) as client:
        yield Model(client, dry_run=dry_run)
