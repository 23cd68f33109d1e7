"""Requests of several messages, with images and tools, through the API backend and both batch services."""

import asyncio
import base64
import json

import pytest

from batch_servers import AnthropicServer, OpenAiServer
from driftbench_core.calls.attempts import CapReached
from driftbench_core.calls.cache import Cache
from driftbench_core.calls.failures import NotCached
from driftbench_core.calls.ledger import Ledger
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.models import ModelSpec, Request, open_model
from driftbench_core.models.batch import queue
from driftbench_core.models.cost.prices import GivenPrice
from driftbench_core.models.cost.tokens import input_tokens, rule_for
from helpers import picture
from servers import chat_server, completion

RED, BLUE = picture("red"), picture("blue")
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
SEARCH = {"type": "function", "function": {"name": "search", "description": "Find pages.", "parameters": SCHEMA}}
CALL = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": '{"query": "ferry"}'}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "A ferry ran aground."}
SYSTEM = {"role": "system", "content": "Check facts."}


def user(*parts):
    content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image", "image": p} for p in parts]
    return {"role": "user", "content": content}


def url_part(image):
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(image).decode()}"}}


def ask(server, *requests, name="m", args=None, cap=None, **options):
    async def replies():
        spec = ModelSpec.parse(name, server.url, args)
        async with open_model(spec, Ledger(Cache("cache"), cap), **options) as model:
            return await asyncio.gather(*map(model.ask, requests))

    return asyncio.run(replies())


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(queue, "FIRST_POLL_SECONDS", 0.001)


@pytest.mark.parametrize("image", [None, RED], ids=["text", "image"])
def test_a_single_prompt_has_the_body_and_the_key_of_every_release(chat, image):
    ask(chat, Request("Real?", image, attempt=1))
    content = [{"type": "text", "text": "Real?"}, url_part(RED)] if image else "Real?"
    expected = {"model": "m", "temperature": 0.1, "max_tokens": 1000}
    assert json.dumps(chat.calls[0].body) == json.dumps(expected | {"messages": [{"role": "user", "content": content}]})
    identity = {"name": "m", "endpoint": chat.url, "parameters": {"temperature": 0.1, "max_tokens": 1000}}
    identity["image_limits"] = {"max_bytes": 15_000_000, "max_side": 8000, "min_side": 1, "max_ratio": 8000}
    assert digest(digest(identity), b"Real?", image or b"", [[], 1]) in Cache("cache")
    ask(chat, Request([{"content": content, "role": "user"}], attempt=1))
    assert len(chat.calls) == 1


@pytest.mark.parametrize("batch_api", [False, True])
def test_a_tool_call_goes_back_with_its_thinking_and_is_cached(quick_polls, batch_api):
    signed = CALL | {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
    thinking = {"reasoning_content": "I should search.", "reasoning_details": [{"type": "reasoning.encrypted"}]}
    calling = {"tool_calls": [signed | {"index": 0}], **thinking}
    opening = [SYSTEM, user("Same place?", RED, BLUE)]
    with chat_server(OpenAiServer) as server:
        server.script = lambda call: "real" if call.number else completion(None, "tool_calls", **calling)
        for _ in range(2):
            (first,) = ask(server, Request(opening, tools=[SEARCH]), batch_api=batch_api)
            (last,) = ask(server, Request([*opening, first.as_message(), RESULT], tools=[SEARCH]), batch_api=batch_api)
            assert first.tool_calls == (signed,)
            assert first.text == ""  # the thinking is not taken for an answer
            assert last.as_message() == {"role": "assistant", "content": "real"}
    assert len(server.calls) == 2
    assert server.ordinary_calls == (0 if batch_api else 2)
    assert server.calls[1].body["tools"] == [SEARCH]
    assert server.calls[1].body["messages"] == [
        SYSTEM,
        {"role": "user", "content": [{"type": "text", "text": "Same place?"}, url_part(RED), url_part(BLUE)]},
        {"role": "assistant", "content": None, "tool_calls": [signed], **thinking},
        RESULT,
    ]


def test_a_message_batch_has_tools_and_thinking_in_the_native_form(quick_polls):
    blocks = [
        {"type": "thinking", "thinking": "Two searches.", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
        {"type": "tool_use", "id": "c1", "name": "search", "input": {"query": "ferry"}},
        {"type": "tool_use", "id": "c2", "name": "search", "input": {}},
    ]
    opening = [SYSTEM, user(RED, "Same place?", BLUE)]
    options = {"name": "anthropic:m", "args": "tool_choice=required,parallel_tool_calls=false", "batch_api": True}
    with chat_server(AnthropicServer) as server:
        server.script = lambda call: "real" if call.number else completion(blocks, "tool_use")
        (first,) = ask(server, Request(opening, tools=[SEARCH]), **options)
        results = [RESULT, RESULT | {"tool_call_id": "c2", "content": ""}]
        (last,) = ask(server, Request([*opening, first.as_message(), *results], tools=[SEARCH]), **options)
    assert first.tool_calls[0] == CALL
    assert first.finish_reason == "tool_calls"
    assert last.text == "real"
    body = server.calls[1].body
    assert body["system"] == "Check facts."
    assert body["tools"] == [{"name": "search", "description": "Find pages.", "input_schema": SCHEMA}]
    assert body["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    question, calls, answers = body["messages"]
    assert [part["type"] for part in question["content"]] == ["image_url", "text", "image_url"]
    assert calls == {"role": "assistant", "content": blocks}
    assert answers["content"] == [
        {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": RESULT["content"]}]},
        {"type": "tool_result", "tool_use_id": "c2", "content": []},
    ]


@pytest.mark.parametrize(
    ("sent", "arguments"),
    [
        ([{"function": {"name": "search", "arguments": {"query": "ferry"}}}], ['{"query": "ferry"}']),
        ([{"id": "c", "function": {"name": "search", "arguments": '{"query": "\ud83d'}}], ['{"query": "?']),
        ([None, {"function": None}], []),
        ("none", []),
    ],
    ids=["an object and no id", "half an emoji", "no function", "no list"],
)
def test_odd_tool_calls_do_not_cost_the_reply(chat, sent, arguments):
    chat.script = lambda call: completion("Searching.", tool_calls=sent)
    (reply,) = ask(chat, Request("Real?", tools=[SEARCH]))
    assert [call["function"]["arguments"] for call in reply.tool_calls] == arguments
    assert all(call["id"] for call in reply.tool_calls)
    assert len(chat.calls) == 1


def test_a_tool_call_that_is_cut_off_gets_more_room(chat):
    chat.script = lambda call: completion('{"a": 1}', "tool_calls" if call.number else "length", tool_calls=[CALL])
    assert not ask(chat, Request("Real?", tools=[SEARCH]))[0].cut_off


def test_requests_that_differ_in_any_part_are_cached_apart(chat):
    requests = [
        Request("A", RED),
        Request([user(RED, "A")]),
        Request([user("A", RED, BLUE)]),
        Request([user("A", BLUE, RED)]),
        Request([user("A", RED) | {"name": "editor"}]),
        Request("A", RED, tools=[SEARCH]),
        Request("A", RED, attempt=1, tools=[SEARCH]),
        Request("A\n\nB"),
        Request([user("A", "B")]),
        Request([user("A"), user("B")]),
        Request([SYSTEM | {"content": "A\n\nB"}]),
        Request([user("A"), {"role": "assistant", "content": "x"}, user("B")]),
        Request([user("A"), {"role": "assistant", "content": "y"}, user("B")]),
    ]
    for _ in range(2):
        ask(chat, *requests)
    assert len(chat.calls) == len(requests)


def test_a_request_does_not_change_with_the_conversation_that_it_was_made_from():
    messages = [user("A"), {"role": "assistant", "tool_calls": [CALL]}]
    request = Request(messages)
    before = request.serialized()
    messages[0]["content"][0]["text"] = "B"
    messages[1]["tool_calls"].clear()
    messages.append(RESULT)
    assert request.serialized() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([[]], "at least one message"),
        ([[user("A")], RED], "inside the messages"),
        ([[{"role": "model", "content": "A"}]], "role"),
        ([[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.jpg"}}]}]], "download it"),
    ],
)
def test_malformed_messages_are_refused(arguments, cause):
    with pytest.raises(DriftBenchError, match=cause):
        Request(*arguments)


LONG = "word " * 2000
LARGE_REQUESTS = {
    "tools": Request("A", tools=[SEARCH | {"function": SEARCH["function"] | {"description": LONG}}]),
    "system": Request([SYSTEM | {"content": LONG}, user("A")]),
    "thinking": Request([user("A"), {"role": "assistant", "tool_calls": [CALL], "reasoning_content": LONG}, RESULT]),
    "images": Request([user("A", RED), user(RED, BLUE, BLUE, BLUE, BLUE, BLUE)]),
}


@pytest.mark.parametrize("part", LARGE_REQUESTS)
def test_every_part_counts_towards_the_estimate_and_the_cap(chat, part):
    assert input_tokens(LARGE_REQUESTS[part], rule_for("gpt-4o"), 8000).expected > 7 * 255
    options = {"name": "gpt-4o", "cap": 0.01, "price": GivenPrice(input=1, output=0)}  # 8,000 tokens at most
    ask(chat, Request([SYSTEM, user("A", RED)], tools=[SEARCH]), **options)
    with pytest.raises(CapReached):
        ask(chat, LARGE_REQUESTS[part], **options)
    with pytest.raises(NotCached):
        ask(chat, LARGE_REQUESTS[part], name="gpt-4o", dry_run=True)
    assert len(chat.calls) == 1


@pytest.mark.parametrize(("other_system", "is_shared"), [(SYSTEM, True), (SYSTEM | {"content": "Be brief."}, False)])
def test_an_image_goes_into_the_prompt_cache_only_behind_an_equal_start(chat, other_system, is_shared):
    photo = picture(size=(1280, 960))
    requests = Request([SYSTEM, user("A", photo)]), Request([other_system, user(photo, "B", RED)])
    ask(chat, *requests, name="gpt-6-luna")
    for call in chat.calls:
        image, *rest = call.body["messages"][1]["content"]
        assert ("prompt_cache_breakpoint" in image) == is_shared
        assert "prompt_cache_breakpoint" not in json.dumps(rest)
