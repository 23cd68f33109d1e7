"""Anthropic's Message Batches. They take the native Messages form only, so requests and replies are translated."""

from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

import anthropic
from anthropic.types.messages import MessageBatch
from pydantic_core import to_json

from ...calls.failures import Transient
from ..api.connection import Connection
from ..chat import Message, Part, arguments_of, parts_of, tool_call
from .service import EXPIRED_STATUS, OpenBatch, ResultLine, State

# The compatible API ignores these, and the native one would reject them.
_IGNORED = (
    *("seed", "response_format", "logprobs", "top_logprobs", "reasoning_effort", "presence_penalty"),
    *("frequency_penalty", "logit_bias", "store", "user", "metadata"),
)
_RENAMED = {"max_completion_tokens": "max_tokens", "stop": "stop_sequences"}
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"}
_ERROR_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicBatches:
    sdk: ModuleType = anthropic
    tags_batches = False
    max_requests = 100_000
    max_bytes = 100_000_000  # of 256 MB, since a batch is put together in memory

    def __init__(self, connection: Connection) -> None:
        self._client = connection.anthropic
        self._batches = self._client.messages.batches

    def line(self, key: str, body: dict[str, Any]) -> bytes:
        params = {_RENAMED.get(name, name): value for name, value in body.items() if name not in _IGNORED}
        if isinstance(params.get("stop_sequences"), str):
            params["stop_sequences"] = [params["stop_sequences"]]
        params |= _native_messages(body["messages"])
        if any("function" in tool for tool in params.get("tools", ())):  # --model_args may give native ones
            params = _with_native_tools(params)
        return to_json({"custom_id": key, "params": params})

    async def newest(self) -> str | None:
        return next((batch.id for batch in (await self._batches.list(limit=1)).data), None)

    async def prepare(self, lines: list[bytes]) -> bytes:
        return b'{"requests":[%b]}' % b",".join(lines)

    async def create(self, prepared: bytes, token: str) -> str:
        # Posting bytes skips the SDK's typed copy of every request.
        return (await self._client.post("/v1/messages/batches", cast_to=MessageBatch, content=prepared)).id

    async def find(self, batch: OpenBatch) -> list[str]:
        """List the later batches of the right size. Batches carry no tag of ours, so only their results can tell."""
        candidates = []
        async for listed in self._batches.list(limit=100):
            if listed.id == batch.after:
                break
            counts = listed.request_counts
            if sum(counts.to_dict().values()) == batch.size:  # type: ignore[arg-type]
                candidates.append(listed.id)
        return candidates

    async def status(self, batch_id: str) -> tuple[State, str]:
        batch = await self._batches.retrieve(batch_id)
        if batch.processing_status != "ended":
            return State.RUNNING, ""
        return State.CANCELLED if batch.request_counts.canceled else State.ENDED, ""

    async def results(self, batch_id: str) -> AsyncIterator[ResultLine]:
        due = (await self._batches.retrieve(batch_id)).request_counts.succeeded
        async for row in await self._batches.results(batch_id):
            result: Any = row.result.to_dict(mode="json", warnings=False)
            if result["type"] == "succeeded":
                due -= 1
                yield ResultLine(row.custom_id, 200, _completion(result["message"]))
            elif result["type"] == "errored":
                error = result["error"]["error"]
                yield ResultLine(row.custom_id, _ERROR_STATUSES.get(error["type"], 500), {"error": error})
            else:
                error = {"message": f"The request was {result['type']}."}
                yield ResultLine(row.custom_id, EXPIRED_STATUS, {"error": error})
        if due > 0:
            raise Transient("they lack some replies.")

    async def delete(self, batch_id: str) -> None:
        await self._batches.delete(batch_id)


def _native_messages(messages: list[Message]) -> dict[str, Any]:
    """The `messages` and `system` parameters. As in the compatible API, all system messages are joined at the start."""
    system: list[str] = []
    turns: list[Message] = []
    for message in messages:
        parts = [_native_part(part) for part in parts_of(message) if part.get("text") != ""]
        if message["role"] in ("system", "developer"):
            system += [part["text"] for part in parts]
        elif message["role"] == "tool":
            if not (turns and turns[-1]["role"] == "user" and isinstance(turns[-1]["content"], list)):
                turns.append({"role": "user", "content": []})  # the results of parallel calls share one turn
            turns[-1]["content"].append(
                {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": parts}
            )
        elif calls := message.get("tool_calls"):
            uses = [
                {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments_of(call)}
                for call in calls
            ]
            turns.append({"role": "assistant", "content": [*message.get("thinking_blocks", []), *parts, *uses]})
        else:
            is_text = isinstance(message["content"], str)
            turns.append({"role": message["role"], "content": message["content"] if is_text else parts})
    return {"messages": turns} | ({"system": "\n".join(system)} if system else {})


def _native_part(part: Part) -> Part:
    if part["type"] == "text":
        return part
    media_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _with_native_tools(params: dict[str, Any]) -> dict[str, Any]:
    tools = [
        {name: function[name] for name in ("name", "description") if name in function}
        | {"input_schema": function.get("parameters") or {"type": "object"}}
        for function in (tool["function"] for tool in params["tools"])
    ]
    choice: dict[str, Any]
    match params.get("tool_choice", "auto"):
        case {"function": {"name": name}}:
            choice = {"type": "tool", "name": name}
        case word:
            choice = {"type": "any" if word == "required" else word}
    if params.pop("parallel_tool_calls", None) is False and choice["type"] != "none":
        choice["disable_parallel_tool_use"] = True
    return params | {"tools": tools, "tool_choice": choice}


def _completion(message: dict[str, Any]) -> dict[str, Any]:
    """A native reply in the form of the chat API."""
    usage, blocks = message["usage"], message["content"]
    read, stored = (usage.get(f"cache_{name}_input_tokens") or 0 for name in ("read", "creation"))
    finish_reason = _FINISH_REASONS.get(message["stop_reason"], message["stop_reason"])
    calls = [tool_call(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    thinking = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
    reply = {"content": blocks, "tool_calls": calls, "thinking_blocks": thinking or None}
    return {
        "model": message["model"],
        "choices": [{"finish_reason": finish_reason, "message": reply}],
        "usage": {
            "prompt_tokens": usage["input_tokens"] + read + stored,
            "completion_tokens": usage["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": stored},
        },
    }
