"""The input tokens of a request before it is sent: an estimate, and a bound."""

import re
from collections.abc import Callable
from contextlib import suppress
from math import ceil
from typing import NamedTuple

from ... import images
from ..chat import Request

_TEMPLATE_TOKENS, _MAX_TEMPLATE_TOKENS = 7, 200  # around the user's message; some servers add a system prompt
_TOOL_TOKENS, _MAX_TOOL_TOKENS = 100, 1000  # the instructions that a service adds when there are tools


class Tokens(NamedTuple):
    expected: float
    bound: int
    of_image: float = 0  # the first image's, which are within the expected ones


def _tiles(base: int, per_tile: int) -> Callable[[int, int], float]:
    def count(width: int, height: int) -> float:
        scale = min(1, 2048 / max(width, height), 768 / min(width, height))
        return base + per_tile * ceil(width * scale / 512) * ceil(height * scale / 512)

    return count


def _patches(side: float, max_patches: int, factor: float = 1) -> Callable[[int, int], float]:
    return lambda width, height: factor * min(ceil(width / side) * ceil(height / side), max_patches)


class TokenRule(NamedTuple):
    names: str  # a pattern for the model's name
    image: Callable[[int, int], float]
    image_bound: int  # the bound is twice the estimate, and no less than this
    bytes_per_token: float = 4.25  # of our prompts, under OpenAI's tokenizer
    has_breakpoints: bool = False  # its prompt cache charges for writing, and is told what to keep


# The first that fits applies. The figures are those that the services document.
_RULES = (
    TokenRule(r"gpt-4o-mini", _tiles(2833, 5667), 48_169),
    TokenRule(r"gpt-(4\.1|5)-nano", _patches(32, 1536, 2.46), 0),
    TokenRule(r"gpt-(4\.1|5)-mini|o4-mini", _patches(32, 1536, 1.62), 0),
    TokenRule(r"gpt-4|gpt-5(\.1)?(-|$)|\bo[13]\b", _tiles(85, 170), 1445),
    TokenRule(r"gpt-(5\.[6-9]|[6-9])", _patches(32, 62_500, 1.2), 1445, has_breakpoints=True),
    TokenRule(r"gpt-\d", _patches(32, 62_500, 1.2), 1445),
    TokenRule(r"claude", _patches(28, 4784), 0, bytes_per_token=3.5),
    TokenRule(r"gemini-[12]", lambda width, height: 258 * ceil(width / 768) * ceil(height / 768), 4128),
    TokenRule(r"gemini", lambda *_: 1120, 0),
    TokenRule(r"qwen|qvq", _patches(30, 16_384), 2048),
    TokenRule(r"", lambda *_: 1000, 16_386),
)


def rule_for(name: str) -> TokenRule:
    return next(rule for rule in _RULES if re.search(rule.names, name, re.I))


def input_tokens(request: Request, rule: TokenRule, max_side: int) -> Tokens:
    """Estimate and bound a request's input. No tokenizer makes more than one token of a byte."""
    # The JSON around each message is longer than the tokens that a template puts around it.
    size = len(request.text.encode() if request.is_single_prompt else request.serialized())
    expected, bound = _TEMPLATE_TOKENS + size / rule.bytes_per_token, _MAX_TEMPLATE_TOKENS + size
    if request.tools:
        expected, bound = expected + _TOOL_TOKENS, bound + _MAX_TOOL_TOKENS
    counts = []
    for data in request.images:
        with suppress(images.BadImage), images.opened(data) as image:  # a bad one is never sent
            scale = min(max_side / max(image.size), 1)
            counts.append(rule.image(*(ceil(side * scale) for side in image.size)))
    bound += sum(max(ceil(2 * count), rule.image_bound) for count in counts)
    return Tokens(expected + sum(counts), bound, counts[0] if counts else 0)
