"""One model's replies in the cache: their keys, and how entries of earlier formats are read."""

import json
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..calls.cache import Cache
from ..files import digest
from ..secrets import hidden
from .chat import Backend, Reply, Request

_REPLY = TypeAdapter(Reply)


class ReplyStore:
    def __init__(self, cache: Cache, backend: Backend, weights: dict[str, Any]) -> None:
        """Open a model's replies. `weights` names a server's weights if they have changed, and goes into the keys."""
        self.prefix = digest(backend.cache_identity | weights)
        self._version_1_prefix = digest(backend.version_1_identity | weights)
        self._cache = cache
        self._backend = backend

    def find(self, request: Request) -> tuple[str, bytes | None]:
        """The request's key, and its entry if there is one."""
        key = self._key(self.prefix, request)
        stored = self._cache.get(key)
        # Format 1 has the token cap and the client's options in its keys, so its entries are copied to new keys.
        if self._version_1_prefix != self.prefix:
            entry = self._cache.get(self._key(self._version_1_prefix, request))
            if older := self._decoded(entry, self._backend.version_1_identity):
                current = self.decoded(stored)
                if current is None or older.improves_on(current):
                    stored = self._cache.put(key, json.dumps(older._asdict()).encode(), superseded=stored)
        return key, stored

    def decoded(self, stored: bytes | None) -> Reply | None:
        """Decode an entry. None if it is damaged, or the backend does not accept it."""
        return self._decoded(stored, self._backend.cache_identity)

    def _decoded(self, stored: bytes | None, identity: dict[str, Any]) -> Reply | None:
        if stored is None:
            return None
        try:
            reply = _REPLY.validate_json(stored)
        except ValidationError:
            return None
        if reply.parameters is None:  # format 1 keeps them in the key only
            sent = hidden(identity["parameters"])
            max_tokens = sent.get("max_tokens", sent.get("max_completion_tokens"))
            reply = reply._replace(parameters=sent, max_tokens=max_tokens)
        return reply if self._backend.accepts(reply) else None

    def _key(self, prefix: str, request: Request) -> str:
        form = request.form if self._backend.identity["parameters"].get("constrain") else ()
        if request.is_single_prompt:  # every cache format has this key
            return digest(prefix, request.text.encode(), b"".join(request.images), [form, request.attempt])
        return digest(prefix, request.serialized(), [form, request.attempt])


def encoded(reply: Reply) -> bytes:
    """The entry for a reply that has just come."""
    return json.dumps(reply._replace(received=datetime.now(UTC).date().isoformat())._asdict()).encode()
