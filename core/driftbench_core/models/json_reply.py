"""Find the JSON in a model's reply, even if it is wrapped in other text or malformed."""

import json
import re
from contextlib import suppress
from typing import Any

from ..text import plain_name
from .chat import Reply
from .thinking import opens_with_json, without_thinking

_OBJECT_START = re.compile(r"""\{\s*+["'“]?[\w ]{1,40}+["'”]?\s*+[:：]""")
_MAX_OBJECTS = 50
_REPAIR_CHARS = 4000  # repair takes more than linear time
_FULL_WIDTH = re.compile(r"""(?<=["'”])\s?[：，](?=\s?["'“\d\[{])|(?<=\d)，(?=\s?["'“])""")  # between JSON's items
_BOX_TOKEN = re.compile(r"<\|\w{0,12}box\w{0,12}\|>")  # some models put these around a value
_decode = json.JSONDecoder(strict=False).raw_decode


def objects(answer: str, *, cut_off: bool) -> list[dict[str, Any]]:
    """The top-level objects in order, their keys as `plain_name` spells them.

    In a reply that was cut off, an object after other text may be a draft and not the answer, so none is read.
    """
    if cut_off and not opens_with_json(answer):
        return []
    answer = _BOX_TOKEN.sub("", answer)
    values: list[Any] = []
    position = 0
    while len(values) < _MAX_OBJECTS and (start := _OBJECT_START.search(answer, position)):
        try:
            value, position = _decode(answer, start.start())
            values.append(value)
        except ValueError, RecursionError:
            values += _repaired(answer[start.start() : start.start() + _REPAIR_CHARS])
            break
    return [{plain_name(str(key)): value for key, value in item.items()} for item in values if isinstance(item, dict)]


def last_object(reply: Reply) -> dict[str, Any]:
    """A reply's last JSON object. It is empty for a refusal, and for a reply with none."""
    candidates = [] if reply.refused else objects(without_thinking(reply.text), cut_off=reply.cut_off)
    return candidates[-1] if candidates else {}


def _repaired(text: str) -> list[Any]:
    from json_repair import repair_json

    text = _FULL_WIDTH.sub(lambda punctuation: ":" if "：" in punctuation[0] else ",", text)
    with suppress(ValueError, RecursionError):
        repaired = repair_json(text, return_objects=True, skip_json_loads=True)
        return repaired if isinstance(repaired, list) else [repaired]
    return []
