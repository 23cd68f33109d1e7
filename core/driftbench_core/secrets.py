"""Keep keys out of messages, caches and results."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

HIDDEN = "[hidden]"

# By how a name ends, so that `max_tokens` and `keep_fact_checks` are no secrets.
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|auth|authorization|cookies?|credentials?|signature|^sig|^code|headers?)$", re.I
)
# Placeholder keys such as "x" or "anything" are no secret, and replacing them would garble replies.
_SHORTEST_SECRET, _SHORTEST_WORD = 8, 16


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def hidden(value: Any) -> Any:
    """Options as they may be recorded: whatever has a secret's name is replaced, at any depth."""
    if isinstance(value, dict):
        return {name: HIDDEN if item and is_secret(str(name)) else hidden(item) for name, item in value.items()}
    return [hidden(item) for item in value] if isinstance(value, list) else value


def secrets_in(value: Any, name: str = "", *, inside_secret: bool = False) -> Iterator[str]:
    """The texts that `hidden` replaces. `Bearer KEY` gives the key alone, which a server may echo."""
    inside_secret = inside_secret or is_secret(name)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, str(key), inside_secret=inside_secret)
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, inside_secret=inside_secret)
    elif inside_secret and isinstance(value, str):
        yield from value.split()[-1:]


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= (_SHORTEST_WORD if secret.isalpha() else _SHORTEST_SECRET):
            text = text.replace(secret, HIDDEN)
    return text
