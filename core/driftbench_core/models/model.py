"""A chat model with its cache, retries and usage counts."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..calls.cache import Cache
from ..calls.caller import Caller, CallFailed
from ..errors import require
from ..files import digest
from ..secrets import hidden
from ..terminal import warn
from .chat import Backend, Reply, Request
from .spec import ModelSpec
from .thinking import needs_more_room
from .usage import Usage

MOST_TOKENS = 16_000  # the default token cap is raised up to this
_CAP_GROWTH = 4
_REPLY = TypeAdapter(Reply)


@dataclass
class _LearnedCap:
    tokens: int | None


class Model:
    def __init__(self, backend: Backend, caller: Caller, weights: dict[str, Any] | None = None) -> None:
        """`weights` is given if the server's weights have changed. It goes into the keys, so no old reply is reused."""
        changed = {"weights": weights} if weights else {}
        self.identity: dict[str, Any] = backend.identity | changed
        self.caller = caller
        self.check = backend.check
        self.check_key = backend.check_key
        self.usage = Usage()
        self._backend = backend
        self._prefix = digest(backend.cache_identity | changed)
        self._version_1_prefix = digest(backend.version_1_identity | changed)
        self._cap = _LearnedCap(backend.cap.tokens)

    async def ask(self, request: Request) -> Reply:
        """Raises `CallFailed` when this request gets no answer."""
        key = self._key(self._prefix, request)
        if self._version_1_prefix != self._prefix:
            self._adopt_version_1_reply(key, request)

        async def send() -> bytes:
            reply = await self._backend.complete(request, self._cap.tokens)
            self.usage.add_paid(reply)
            self._should_ask_again(reply)  # raises the cap now, so that queued requests are not cut off too
            return _encoded(reply._replace(received=datetime.now(UTC).date().isoformat()))

        stored = await self.caller.call(key, send)
        while (reply := self._decoded(stored, self._backend.cache_identity)) is None or self._should_ask_again(reply):
            if reply is None and key in self.caller.paid:  # asking again would pay for the same for ever
                raise CallFailed(f"the reply cannot be stored: {stored[:200]!r}")
            stored = await self.caller.call(key, send, superseded=stored)
        self.usage.add_used(key, reply, reused=key not in self.caller.paid)
        return reply

    def for_another_role(self) -> "Model":
        """The same weights or connection, with its own usage counts."""
        other = copy(self)
        other.usage = Usage()
        return other

    def as_used(self) -> dict[str, Any]:
        """The identity, with the parameters that most replies were really sent with."""
        sent = self.usage.sent()
        return self.identity | {"parameters": sent[0]["parameters"]} if sent else self.identity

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


async def _changed_weights(backend: Backend, cache: Cache) -> dict[str, Any] | None:
    """The weights that a server lists, unless they are the first that this cache saw under the model's name."""
    first, last = (digest(when, backend.identity["endpoint"], backend.identity["name"]) for when in ("first", "last"))
    if weights := await backend.served_weights():
        for key in (last,) if cache.note(first) else (first, last):
            cache.put_note(key, json.dumps(weights, sort_keys=True))
    # A server that is down is taken to hold what it last held, so that a run can be scored again without it.
    listed = cache.note(last)
    return json.loads(listed) if listed and listed != cache.note(first) else None


@asynccontextmanager
async def open_model(
    spec: ModelSpec,
    cache: Cache,
    *,
    concurrency: int | None = None,
    batch_size: int | None = None,
    dry_run: bool = False,
    before_paying: Callable[[], Awaitable[None]] | None = None,
) -> AsyncIterator[Model]:
    """On the way out, for whatever reason, replies still in flight are awaited and cached."""
    backend: Backend
    if spec.provider == "hf":
        require("local", "torch", "transformers")
        from .local.backend import LocalBackend

        backend = LocalBackend(spec, batch_size)
    else:
        from .api.backend import ApiBackend

        backend = ApiBackend(spec, concurrency)
    caller = Caller(cache, backend.concurrency, dry_run=dry_run, before_paying=before_paying)
    try:
        yield Model(backend, caller, await _changed_weights(backend, cache))
    finally:
        await caller.drain()
        await backend.close()
