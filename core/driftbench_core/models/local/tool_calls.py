"""Read the tool calls that a local model wrote."""

import json
import re
from contextlib import suppress
from typing import Any

from ...text import without_surrogates
from ..chat import Reply, tool_call
from ..thinking import without_thinking

_HERMES_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.S)  # Qwen's, SmolLM's and Granite's form


def with_tool_calls(reply: Reply, written: str, tokenizer: Any, tools: list[dict[str, Any]]) -> Reply:
    """Move the calls out of a reply's text. `written` still has its control tokens. Unreadable calls stay text."""
    with suppress(ValueError, LookupError, TypeError):
        if getattr(tokenizer, "response_template", None):
            message = tokenizer.parse_response(written, prefix="", tools=tools)
            text, functions = message.get("content") or "", [call["function"] for call in message["tool_calls"]]
        else:
            answer = without_thinking(written)
            text, functions = _HERMES_CALL.sub("", answer), list(map(json.loads, _HERMES_CALL.findall(answer)))
        calls = tuple(
            tool_call(f"call{number:05}", function["name"], function.get("arguments"))  # Mistral needs nine characters
            for number, function in enumerate(without_surrogates(functions))
        )
        if calls:
            finish_reason = "length" if reply.cut_off else "tool_calls"
            return reply._replace(text=text.strip(), finish_reason=finish_reason, tool_calls=calls)
    return reply
