"""Take the user's folders and private addresses out of what is published."""

import os
import re
from typing import Any

from driftbench_core.models.providers import PROVIDERS

_PATH_START = re.compile(r"""(?<![^\s='"(])(?=(?:~|[A-Za-z]:)?[/\\]\S)""")
_SEPARATOR = re.compile(r"[/\\](?=\S)")


def public(value: Any) -> Any:
    """Apply `public_text` at any depth. A text that starts as a path is taken to be one."""
    if isinstance(value, dict):
        return {key: public(item) for key, item in value.items()}
    if isinstance(value, list):
        return [public(item) for item in value]
    if not isinstance(value, str) or any(value == provider.url for provider in PROVIDERS.values()):
        return value
    return _SEPARATOR.split(value)[-1] if _PATH_START.match(value) else public_text(value)


def public_text(text: str) -> str:
    """Replace each address with "own server", and each absolute path with its last part."""
    start, *paths = _PATH_START.split(re.sub(r"\w+://\S+", "own server", text))
    return start + "".join(map(_without_folders, paths))


def _without_folders(text: str) -> str:
    """Drop a path's folders. It ends at a space, unless a backslash or an existing folder shows that it goes on."""
    ends = [
        separator.end()
        for separator in _SEPARATOR.finditer(text)
        if separator[0] == "\\"
        or " " not in text[: separator.end()]
        or os.path.isdir(os.path.expanduser(text[: separator.end()]))
    ]
    return text[ends[-1] :]
