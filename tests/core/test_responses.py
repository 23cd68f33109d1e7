"""Whole HTTP responses, in the shapes that servers are reported to send, through `driftbench eval`."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import web

from driftbench_core.calls import caller
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.providers import PROVIDERS
from driftbench_harness import Run
from helpers import SHARED, gullible, needs_shared, samples_of
from servers import chat_server, error

LINES = (SHARED / "responses.jsonl").read_text().splitlines() if SHARED.exists() else []
CASES = {case["name"]: case for case in map(json.loads, LINES)}
ONE_ROW = {  # by the expected outcome: what the row may be scored as
    "fake": ["fake"],
    "fake, with 612 output tokens": ["fake"],
    "fake or invalid, never real": ["fake", "invalid"],
    "truncated": ["truncated"],
    "refused": ["refused"],
    "failed, with the cause": ["failed"],
}
STOPS = {  # by name: words of the message, and the most requests at a concurrency of 2
    "error-in-200-no-credit": ("out of credit", 2),
    "error-in-200-wrong-path": ("/v1.", 2),
    "gemini-429-limit-zero": ("limit: 0", 2),
    "text-only-model": ("not a multimodal model", 2),
    "network-filter-403": ("proxy or a network filter", 2),
    "gemini-spending-cap": ("out of credit", 2),
    "usage-limit-400": ("usage limits", 14),
}
WAITS = {"error-in-200-rate-limit": 0.2, "gemini-429-retry-delay": 8, "dashscope-token-throttle": 0.2}
REJECTS = {"max-tokens-rejected": "max_tokens", "temperature-rejected": "temperature"}


def response(name):
    status, body = CASES[name]["status"], CASES[name]["body"]
    return web.Response(status=status, text=body) if isinstance(body, str) else web.json_response(body, status=status)


@pytest.fixture
def command(cli, chat, toy, monkeypatch):
    def call(*more, provider=None, code=0):
        model = ["m", "--base-url", chat.url]
        if provider:
            monkeypatch.setitem(PROVIDERS, provider, replace(PROVIDERS[provider], url=chat.url))
            monkeypatch.setenv(PROVIDERS[provider].key_variable, "a-key")
            model = [f"{provider}:m"]
        fixed = ["--dataset", toy, "--tasks", "detection", "--concurrency", 2, "--output_path", "out"]
        return cli("eval", "--model", *model, *fixed, *more, code=code)

    return call


@needs_shared
def test_every_reference_response_has_a_test():
    others = {name for name, case in CASES.items() if case["expect"] not in ONE_ROW}
    assert others == {*STOPS, *WAITS, *REJECTS}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["expect"] in ONE_ROW])
def test_a_response_to_one_row(command, chat, name):
    chat.script = lambda call: response(name) if call.text == chat.calls[0].text else gullible(call)
    expected = ONE_ROW[CASES[name]["expect"]]
    printed = command(code=1 if expected == ["failed"] else 0)
    first = samples_of("out")[0]
    assert (first["prediction"] or first["status"]) in expected
    if expected == ["failed"]:
        body = CASES[name]["body"]
        assert body.get("choices", [body])[0]["error"]["message"] in " ".join(printed.out.split())
    if name == "thinking-only-in-total":
        used = Run.load("out").usage["model"]
        assert (used["output_tokens"], used["thinking_tokens"]) == (612 + 31 * 3, 600)
    if name == "reasoning-content-and-answer":
        assert first["replies"][0]["reasoning"].startswith("A first draft")


@needs_shared
@pytest.mark.parametrize("name", STOPS)
def test_a_response_that_stops_the_run_and_is_not_cached(command, chat, name):
    chat.script = lambda call: response(name)
    words, most_calls = STOPS[name]
    assert words in command(code=1).err
    assert len(chat.calls) <= most_calls
    assert not Path("out/results.json").exists()
    chat.script = gullible
    command()
    assert {sample["status"] for sample in samples_of("out")} == {"ok"}


@needs_shared
@pytest.mark.parametrize("name", WAITS)
def test_a_response_that_is_waited_out(command, chat, name, monkeypatch):
    monkeypatch.setattr(caller, "ATTEMPTS", 1)
    times = []
    chat.script = lambda call: times.append(time.monotonic()) or (gullible(call) if call.number else response(name))
    printed = command("--concurrency", 1, provider="dashscope" if "dashscope" in name else None)
    assert f"Waiting {WAITS[name]} s" in printed.err
    assert times[1] - times[0] >= WAITS[name]


@needs_shared
def test_dashscopes_throttle_is_no_credit_at_openai(command, chat):
    chat.script = lambda call: response("dashscope-token-throttle")
    assert "out of credit" in command(provider="openai", code=1).err


@needs_shared
@pytest.mark.parametrize("name", REJECTS)
def test_a_response_that_rejects_a_parameter(command, chat, name):
    chat.script = lambda call: response(name) if REJECTS[name] in call.body else gullible(call)
    if REJECTS[name] == "temperature":
        assert "rejects temperature" in command("--model_args", "temperature=0.5", code=1).err
    command()
    kept = {"max_tokens": {"temperature": 0.1, "max_completion_tokens": 1000}, "temperature": {"max_tokens": 1000}}
    assert Run.load("out").settings.models["model"]["parameters"] == kept[REJECTS[name]]


@pytest.mark.parametrize("status", [400, 403])
def test_an_error_that_only_speaks_of_a_filter_is_no_refusal(run, chat, status):
    chat.script = lambda call: error(status, "Stopped by the content filter of your network")
    with pytest.raises(DriftBenchError, match="content filter of your network"):
        run(allow_unreadable=True)


def test_a_proxy_in_the_way_is_named_without_its_login(run, chat, monkeypatch):
    with chat_server() as proxy:
        proxy.script = lambda call: web.Response(status=403, text="<html>Forbidden</html>")
        address = proxy.url.removeprefix("http://").removesuffix("/v1")
        monkeypatch.setenv("http_proxy", f"http://user:a-long-password@{address}")
        with pytest.raises(DriftBenchError, match=f"blocked.*the proxy {address}, from HTTP_PROXY") as blocked:
            run()
    with pytest.raises(DriftBenchError, match=f"connection.*the proxy {address}") as down:
        run()
    assert "a-long-password" not in str([blocked.value, down.value])
    assert not chat.calls
