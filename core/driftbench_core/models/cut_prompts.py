"""Tell from a server's token count that it dropped part of a prompt, as Ollama and LM Studio can."""

import math

_MIN_WINDOW = 500  # a lower count is a placeholder, or leaves out what the server had cached
_MAX_CHARS_PER_TOKEN = 4.6  # English news has about 4.25
_NEAR_WINDOW = 8  # tokens


def was_cut(prompt: str, counted: int) -> bool:
    """Whether the count is below the number of words, or stops at a power of two and is low for the text."""
    if counted < _MIN_WINDOW or counted > len(prompt) // 2:
        return False
    if abs(counted - 2 ** round(math.log2(counted))) <= _NEAR_WINDOW:
        return counted < max(len(prompt.encode("ascii", "ignore")) / _MAX_CHARS_PER_TOKEN, len(prompt.split()))
    return counted < len(prompt.split())
