"""Read what a chat server sends back: a reply, or its list of models."""

from contextlib import suppress
from typing import Any

from ...text import replace_surrogates, without_surrogates
from ..chat import Reply, tool_call
from .logprobs import fake_probability

# What servers list about their weights: vLLM and SGLang a path, llama.cpp sizes, some others a hash.
_WEIGHT_FIELDS = ("id", "root", "parent", "meta", "digest", "sha", "revision", "quantization")
# How servers say that a reply has ended, has reached the token cap, or was filtered. Any other reason, such as
# vLLM's "abort", means that the server gave up. Some servers give none.
_ENDED = ("", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "end", "complete", "completed", "tool_calls")
_CAPPED = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal", "safety", "prohibited_content", "sensitive")
# Thinking that a service wants back with a tool's result: DeepSeek's, vLLM's, OpenRouter's, Claude's and Gemini's.
_THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")


class Unfinished(Exception):
    """The server gave up on the reply, for this reason."""


def is_finished(finish_reason: str | None) -> bool:
    reason = (finish_reason or "").lower()
    return reason in (*_ENDED, *_CAPPED) or reason.startswith(_FILTERED)


def error_in(answer: Any) -> Any:
    """The error that a body with status 200 holds in the place of a reply, or None."""
    if isinstance(answer, list):  # as from Gemini
        answer = answer[0]
    choice = (answer.get("choices") or [{}])[0]
    if choice.get("finish_reason") == "error" or choice.get("error"):
        return choice.get("error") or answer.get("error") or {"message": "the reply ended in an error", "code": 500}
    return None if choice else answer.get("error")


def reply_in(answer: Any) -> Reply:
    """Read a chat completion. Raises `Unfinished`, or an error such as LookupError for any other body."""
    choice = answer["choices"][0]
    finish = replace_surrogates(str(choice.get("finish_reason") or ""))
    if not is_finished(finish):
        raise Unfinished(finish[:100])
    finish = "length" if finish.lower() in _CAPPED else finish
    filtered = finish.lower().startswith(_FILTERED)
    message = (choice.get("message") or {}) if filtered else choice["message"]
    text = message.get("content") or message.get("refusal") or ""
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    if isinstance(text, list):
        reasoning += _text([part.get("thinking") or part.get("text") for part in text if part.get("type") != "text"])
        text = _text([part for part in text if part.get("type") == "text"])
    tool_calls = _tool_calls(message)
    has_answer = bool(text.strip() or tool_calls)
    if not (has_answer or finish):
        raise Unfinished("none, and no answer")
    if not has_answer and finish != "length":  # a server that finds no end tag files the whole reply as thinking
        text, reasoning = reasoning or text, ""

    usage = answer.get("usage") or {}
    given, written, total = (int(usage.get(f"{name}_tokens") or 0) for name in ("prompt", "completion", "total"))
    unlisted = max(total - given - written, 0)  # Gemini counts thinking in the total only
    listed = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
    cached = usage.get("prompt_tokens_details") or {}
    thinking_state = {name: message[name] for name in _THINKING_FIELDS if message.get(name) is not None}
    return Reply(
        text=replace_surrogates(text),
        finish_reason=finish or None,
        refused=filtered or bool(message.get("refusal")),
        input_tokens=given,
        output_tokens=written + unlisted,
        model=replace_surrogates(str(answer.get("model") or "")) or None,
        reasoning=replace_surrogates(reasoning),
        thinking_tokens=max(listed, unlisted),
        fake_probability=_label_probability(choice),
        tier=replace_surrogates(str(answer.get("service_tier") or "")) or None,
        cache_read_tokens=int(cached.get("cached_tokens") or 0),
        cache_write_tokens=int(cached.get("cache_write_tokens") or 0),
        tool_calls=tool_calls,
        thinking_state=without_surrogates(thinking_state) if tool_calls else None,
    )


def _tool_calls(message: Any) -> tuple[dict[str, Any], ...]:
    """A message's tool calls. Some servers give no id, or give the arguments as an object."""
    if not isinstance(message.get("tool_calls"), list):
        return ()
    calls = []
    for number, call in enumerate(message["tool_calls"]):
        match call:
            case {"function": {"name": str(name)} as function}:
                signed = {"extra_content": call["extra_content"]} if call.get("extra_content") else {}  # Gemini
                calls.append(tool_call(call.get("id") or f"call_{number}", name, function.get("arguments")) | signed)
    return tuple(map(without_surrogates, calls))


def _label_probability(choice: Any) -> float | None:
    """The probability of `fake`, or None. Log-probabilities in an odd form must not cost the reply."""
    with suppress(LookupError, TypeError, AttributeError, ValueError, ArithmeticError):
        chance = fake_probability(choice["logprobs"]["content"])
        return chance if chance is None or 0 <= chance <= 1 else None
    return None


def weights_in(listing: Any, name: str) -> dict[str, Any] | None:
    """What a model list says of the weights behind `name`. A server with one model may answer to any name."""
    models = listing["data"]
    matches = [model for model in models if model["id"] in (name, f"{name}:latest")] or models
    if len(matches) != 1:
        return None
    # Ollama's `created` is when the weights were stored. Other servers give the time of the request.
    fields = (*_WEIGHT_FIELDS, "created") if matches[0].get("owned_by") == "library" else _WEIGHT_FIELDS
    return {field: matches[0][field] for field in fields if matches[0].get(field)}


def _text(value: Any) -> str:
    """A text that may come as a list of parts."""
    if isinstance(value, list):
        return "".join(map(_text, value))
    return _text(value.get("text")) if isinstance(value, dict) else str(value or "")
