"""A chat model with its cache, retries and usage counts."""

import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ..cache import Cache
from ..calls import Caller
from ..errors import require
from ..files import digest
from .chat import Backend, Reply, Request
from .spec import ModelSpec

_USAGE = [paid + name for paid in ("", "paid_") for name in ("calls", "input_tokens", "output_tokens")]


class Model:
    def __init__(self, backend: Backend, caller: Caller) -> None:
        self.identity = backend.identity
        self.caller = caller
        self.check = backend.check
        self._backend = backend
        self._prefix = digest(backend.identity)
        self._counted: set[str] = set()
        self._usage: Counter[str] = Counter()
        self._served_as: set[str] = set()

    async def ask(self, request: Request) -> Reply:
        """Raises `CallFailed` when this request gets no answer."""
        form = request.form if self.identity["parameters"].get("constrain") else ()
        key = digest(self._prefix, request.text.encode(), request.image or b"", [form, request.attempt])

        async def send() -> bytes:
            return json.dumps((await self._backend.complete(request))._asdict()).encode()

        reply = Reply(**json.loads(await self.caller.call(key, send)))
        if key not in self._counted:
            self._counted.add(key)
            self._count(reply, "")
            if key in self.caller.paid:
                self._count(reply, "paid_")
        return reply

    def twin(self) -> "Model":
        """The same weights or connection in a second role, with its own usage counts."""
        return Model(self._backend, self.caller)

    def usage(self) -> dict[str, Any]:
        """Distinct calls and their tokens: all that the results rest on, and those paid for just now."""
        return {name: self._usage[name] for name in _USAGE} | {"served_as": sorted(self._served_as)}

    def _count(self, reply: Reply, prefix: str) -> None:
        self._usage[prefix + "calls"] += 1
        self._usage[prefix + "input_tokens"] += reply.input_tokens
        self._usage[prefix + "output_tokens"] += reply.output_tokens
        if reply.model:
            self._served_as.add(reply.model)


@asynccontextmanager
async def open_model(
    spec: ModelSpec,
    cache: Cache,
    *,
    concurrency: int | None = None,
    batch_size: int | None = None,
    dry_run: bool = False,
) -> AsyncIterator[Model]:
    """On the way out, for whatever reason, replies still in flight are awaited and cached."""
    backend: Backend
    if spec.provider == "hf":
        require("local", "torch", "transformers")
        from .local import LocalBackend

        backend = LocalBackend(spec, batch_size)
    else:
        from .api import ApiBackend

        backend = ApiBackend(spec, concurrency)
    caller = Caller(cache, backend.concurrency, dry_run=dry_run)
    try:
        yield Model(backend, caller)
    finally:
        await caller.drain()
        await backend.close()
