"""Find the JSON in a model's reply, however it is wrapped or bent."""

import json
import re
from contextlib import suppress
from typing import Any

from .text import plain_name

_OBJECT_START = re.compile(r"""\{\s*["'“]?[\w ]{1,40}["'”]?\s*:""")
_TAG_OR_OBJECT = re.compile(rf"[<\[◁](?P<slash>/?)(?:think|thinking|thought)[>\]▷]|{_OBJECT_START.pattern}", re.I)
_MOST_OBJECTS = 50
_REPAIR_CHARS = 10_000  # repair is slow on long noise
_decode = json.JSONDecoder(strict=False).raw_decode


def without_thinking(text: str) -> str:
    """What a reasoning model says besides its scratch work. Work that never ends is left out too."""
    kept, start, position = "", 0, 0
    is_open = False
    for _ in range(_MOST_OBJECTS):
        if not (found := _TAG_OR_OBJECT.search(text, position)):
            break
        position = found.end()
        if found["slash"] is None:
            with suppress(ValueError, RecursionError):  # a tag that an answer merely quotes is passed over
                position = _decode(text, found.start())[1]
        elif found["slash"]:
            kept, start, is_open = kept * is_open, position, False  # some templates open the tag in the prompt
        elif not is_open:
            kept, is_open = kept + text[start : found.start()], True
    return (kept if is_open else kept + text[start:]).strip()


def objects(text: str) -> list[dict[str, Any]]:
    """The top-level objects in order, their keys as `plain_name` spells them."""
    found: list[Any] = []
    position = 0
    while (start := _OBJECT_START.search(text, position)) and len(found) < _MOST_OBJECTS:
        try:
            value, position = _decode(text, start.start())
            found.append(value)
        except (ValueError, RecursionError):
            from json_repair import repair_json

            rest = text[start.start() : start.start() + _REPAIR_CHARS]
            with suppress(ValueError, RecursionError):
                mended = repair_json(rest, return_objects=True, skip_json_loads=True)
                found += mended if isinstance(mended, list) else [mended]
            break
    return [{plain_name(str(key)): value for key, value in item.items()} for item in found if isinstance(item, dict)]


def last_object(text: str) -> dict[str, Any]:
    return next(reversed(objects(without_thinking(text))), {})
