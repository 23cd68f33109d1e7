"""A chat model with its cache, retries and usage counts."""

import json
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from ..calls.budget import Budget, Charge
from ..calls.caller import Caller, Check
from ..calls.failures import CallFailed, Unpaid
from ..files import digest
from ..secrets import hidden
from ..terminal import warn
from .batch.ledger import has_open_batches
from .chat import Backend, Reply, Request
from .cost.forecast import Forecast
from .cost.meter import Meter
from .cut_prompts import was_cut
from .thinking import needs_more_room
from .usage import Usage

if TYPE_CHECKING:
    from .api.backend import ApiBackend
    from .batch.queue import BatchQueue

MOST_TOKENS = 16_000  # the default token cap is raised up to this
_CAP_GROWTH = 4
_REPLY = TypeAdapter(Reply)


@dataclass
class _LearnedCap:
    tokens: int | None


class Model:
    def __init__(
        self, backend: Backend, caller: Caller, meter: Meter, weights: dict[str, Any] | None, *, dry_run: bool
    ) -> None:
        """`weights` is given if the server's weights have changed. It goes into the keys, so no old reply is reused."""
        changed = {"weights": weights} if weights else {}
        self.identity: dict[str, Any] = backend.identity | changed
        self.caller = caller
        self.meter = meter
        self.check = backend.check
        self.check_key = backend.check_key
        self.unload = backend.close
        self.usage = Usage(meter.price)
        self.forecast = Forecast(meter, backend.cap.tokens) if dry_run else None
        self.batches: BatchQueue | None = None
        self._backend = backend
        self._before_paying: Check | None = None
        self._asked_by: dict[str, Usage] = {}  # of the requests that wait for a batch
        self._prefix = digest(backend.cache_identity | changed)
        self._version_1_prefix = digest(backend.version_1_identity | changed)
        self._cap = _LearnedCap(backend.cap.tokens)

    async def ask(self, request: Request) -> Reply:
        """Raises `CallFailed` when this request gets no answer."""
        key = self._key(self._prefix, request)
        if self._version_1_prefix != self._prefix:
            self._adopt_version_1_reply(key, request)
        if self.batches:
            self.batches.unread.discard(key)
        try:
            reply = await self._cached_or_paid(key, request)
        except Unpaid:
            if self.batches:
                self._asked_by.setdefault(key, self.usage)
                self.batches.defer(key, request, self._cap.tokens)
            if self.forecast:
                self.forecast.add_unpaid(key, request)
                if self.forecast.uses_placeholders:
                    return self.forecast.placeholder(request)
            raise
        if self.forecast:
            self.forecast.add_cached(key, request, reply)
        self.usage.add_used(key, reply, reused=key not in self.caller.paid)
        return reply

    def for_another_role(self, before_paying: Check | None = None) -> "Model":
        """The same weights or connection, with its own usage counts."""
        other = copy(self)
        other.usage = Usage(self.meter.price)
        other.forecast = self.forecast and Forecast(self.meter, self._backend.cap.tokens)
        other._before_paying = before_paying
        return other

    def as_used(self) -> dict[str, Any]:
        """The identity, with the parameters that most replies were really sent with."""
        sent = self.usage.sent()
        return self.identity | {"parameters": sent[0]["parameters"]} if sent else self.identity

    async def _cached_or_paid(self, key: str, request: Request) -> Reply:
        async def send() -> bytes:
            return self._received(await self._backend.complete(request, self._cap.tokens), self.usage)

        def billed(stored: bytes) -> float | None:
            reply, price = self._decoded(stored, self._backend.cache_identity), self.meter.price
            return price.of_reply(reply) if price and reply else None

        worst: dict[int | None, float] = {}  # by token cap

        def most() -> float:
            if (cap := self._cap.tokens) not in worst:
                worst[cap] = self.meter.most(request, cap)
            return worst[cap]

        stored = None
        while True:
            stored = await self.caller.call(
                key,
                send,
                Charge(most, billed),
                superseded=stored,
                first=self._before_paying,
                size=len(request.image or b""),
            )
            reply = self._decoded(stored, self._backend.cache_identity)
            if reply and self.meter.spec.provider == "server" and was_cut(request.text, reply.input_tokens):
                if key in self.caller.paid:  # an earlier command's is asked for again: the server may have changed
                    raise CallFailed(
                        f"the server read only {reply.input_tokens:,} tokens of a longer prompt. "
                        "Its context length is probably too low: raise it."
                    )
            elif reply and not self._should_ask_again(reply):
                return reply
            if reply is None and key in self.caller.paid:  # asking again would pay for the same for ever
                raise CallFailed(f"the reply cannot be stored: {stored[:200]!r}")

    def _received(self, reply: Reply, usage: Usage | None) -> bytes:
        if usage:
            usage.add_paid(reply)
        self._should_ask_again(reply)  # raises the cap now, so that queued requests are not cut off too
        return _encoded(reply._replace(received=datetime.now(UTC).date().isoformat()))

    def _store_batch_reply(self, key: str, reply: Reply) -> None:
        """A reply that an ordinary call has got meanwhile stays, since a run may rest on it."""
        cache = self.caller.cache
        earlier = self._decoded(existing, self._backend.cache_identity) if (existing := cache.get(key)) else None
        stored = self._received(reply, usage := self._asked_by.pop(key, None))
        if earlier is None or (earlier.cut_off and (reply.max_tokens or inf) > (earlier.max_tokens or inf)):
            cache.put(key, stored, superseded=existing)
            if earlier and self.batches:
                self.batches.replaced += 1
        if usage:
            self.caller.paid.add(key)

    def use_batches(self, backend: "ApiBackend", budget: Budget | None) -> "BatchQueue":
        from .batch.queue import BatchQueue

        self.batches = BatchQueue(backend, self.meter, self.caller.cache, budget, self._prefix, self._store_batch_reply)
        return self.batches

    def shares_replies_with(self, other: "Model") -> bool:
        """Whether they differ only in what is not in a cache key, such as the token cap."""
        return self._prefix == other._prefix

    def join(self, other: "Model") -> None:
        """Share its calls and batches, so that a request which both make is paid for once."""
        self.caller.join(other.caller)
        self.batches, self._asked_by = other.batches, other._asked_by

    def warn_of_open_batches(self) -> None:
        if has_open_batches(self.caller.cache, self._prefix):
            warn(f"{self.identity['name']} has open batches. Without --batch-api, their requests are paid for again.")

    def _key(self, prefix: str, request: Request) -> str:
        form = request.form if self.identity["parameters"].get("constrain") else ()
        return digest(prefix, request.text.encode(), request.image or b"", [form, request.attempt])

    def _should_ask_again(self, reply: Reply) -> bool:
        """Whether a reply was cut off and a new request would have a higher cap. It may raise the default cap."""
        if not reply.cut_off or reply.max_tokens is None:
            return False
        cap = self._backend.cap
        if cap.tokens is None or reply.max_tokens < cap.tokens:
            return True
        if not cap.is_default or reply.max_tokens >= MOST_TOKENS or not needs_more_room(reply):
            return False
        if (self._cap.tokens or 0) <= reply.max_tokens:
            self._cap.tokens = min(_CAP_GROWTH * reply.max_tokens, MOST_TOKENS)
            name = self.identity["name"]
            warn(f"{name} was cut off at {reply.max_tokens:,} tokens, so it now gets up to {self._cap.tokens:,}.")
        return True

    def _decoded(self, stored: bytes, identity: dict[str, Any]) -> Reply | None:
        """None for an entry that is damaged, or that the backend does not accept."""
        try:
            reply = _REPLY.validate_json(stored)
        except ValidationError:
            return None
        if reply.parameters is None:  # cache format 1 keeps them in the key only
            sent = hidden(identity["parameters"])
            reply = reply._replace(
                parameters=sent, max_tokens=sent.get("max_tokens", sent.get("max_completion_tokens"))
            )
        return reply if self._backend.accepts(reply) else None

    def _adopt_version_1_reply(self, key: str, request: Request) -> None:
        """Format 1 has the token cap and the client's options in its keys, so its entries are copied to new keys."""
        cache = self.caller.cache
        if (stored := cache.get(self._key(self._version_1_prefix, request))) is None:
            return
        existing = cache.get(key)
        current = self._decoded(existing, self._backend.cache_identity) if existing else None
        older = self._decoded(stored, self._backend.version_1_identity)
        if older and (current is None or (self._should_ask_again(current) and not self._should_ask_again(older))):
            cache.put(key, _encoded(older), superseded=existing)


def _encoded(reply: Reply) -> bytes:
    return json.dumps(reply._asdict()).encode()
