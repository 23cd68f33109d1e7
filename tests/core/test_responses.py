"""Complete HTTP responses, in the shapes that servers are reported to send, through `driftbench eval`."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import web
from server_responses import DRAFT, ONE_POST, REJECTS, STOPS, THINKING_IN_TOTAL, THROTTLE, WAITS

from driftbench_core.calls import caller
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.providers import PROVIDERS
from driftbench_harness import Run
from helpers import SHARED, gullible, needs_shared, samples_of
from servers import chat_server, error

# The reference responses, where they are at hand, go through the same tests as our own.
LINES = (SHARED / "responses.jsonl").read_text().splitlines() if SHARED.exists() else []
REFERENCE = {case["name"]: ((case["status"], case["body"]), case["expect"]) for case in map(json.loads, LINES)}
SCORED_AS = {
    "fake": ["fake"],
    "fake, with 612 output tokens": ["fake"],
    "fake or invalid, never real": ["fake", "invalid"],
    "truncated": ["truncated"],
    "refused": ["refused"],
    "failed, with the cause": ["failed"],
}


def reference(expected):
    """The reference responses of these names, each with what is expected of it."""
    return {name: (REFERENCE[name][0], *values) for name, values in expected.items() if name in REFERENCE}


POST_CASES = ONE_POST | {name: (sent, SCORED_AS[text]) for name, (sent, text) in REFERENCE.items() if text in SCORED_AS}
STOP_CASES = STOPS | reference(
    {
        "error-in-200-no-credit": ("out of credit", 2),
        "error-in-200-wrong-path": ("/v1.", 2),
        "gemini-429-limit-zero": ("limit: 0", 2),
        "text-only-model": ("not a multimodal model", 2),
        "network-filter-403": ("proxy or a network filter", 2),
        "gemini-spending-cap": ("out of credit", 2),
        "usage-limit-400": ("usage limits", 14),
    }
)
WAIT_CASES = WAITS | reference(
    {
        "error-in-200-rate-limit": (0.2, None),
        "gemini-429-retry-delay": (8, None),
        "dashscope-token-throttle": (0.2, "dashscope"),
    }
)
REJECT_CASES = {name: (sent, name) for name, sent in REJECTS.items()} | reference(
    {"max-tokens-rejected": ["max_tokens"], "temperature-rejected": ["temperature"]}
)
THROTTLE_CASES = {"throttle": (THROTTLE,)} | reference({"dashscope-token-throttle": ()})
THINKING_CASES = {"in total": (THINKING_IN_TOTAL, 520, 500)} | reference({"thinking-only-in-total": (612, 600)})


def response(status, body):
    return web.Response(status=status, text=body) if isinstance(body, str) else web.json_response(body, status=status)


def answer_first_post(chat, sent):
    chat.script = lambda call: response(*sent) if call.text == chat.calls[0].text else gullible(call)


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
    assert REFERENCE.keys() <= {*POST_CASES, *STOP_CASES, *WAIT_CASES, *REJECT_CASES}


@pytest.mark.parametrize("name", POST_CASES)
def test_a_response_to_one_post(command, chat, name):
    (status, body), expected = POST_CASES[name]
    answer_first_post(chat, (status, body))
    printed = command("--limit", 1, code=1 if expected == ["failed"] else 0)
    first = samples_of("out")[0]
    assert (first["prediction"] or first["status"]) in expected
    if expected == ["failed"]:
        assert body.get("choices", [body])[0]["error"]["message"] in " ".join(printed.out.split())


def test_reasoning_is_kept_beside_the_answer(command, chat):
    answer_first_post(chat, ONE_POST["reasoning and answer"][0])
    command("--limit", 1)
    assert samples_of("out")[0]["replies"][0]["reasoning"] == DRAFT


@pytest.mark.parametrize("name", THINKING_CASES)
def test_thinking_that_is_only_in_the_total_counts_as_output(command, chat, name):
    sent, output_tokens, thinking_tokens = THINKING_CASES[name]
    answer_first_post(chat, sent)
    command("--limit", 1)
    used = Run.load("out").usage["model"]
    assert used["output_tokens"] == output_tokens + 7 * 3
    assert used["thinking_tokens"] == thinking_tokens


@pytest.mark.parametrize("name", STOP_CASES)
def test_a_response_that_stops_the_run_and_is_not_cached(command, chat, name):
    sent, words, most_calls = STOP_CASES[name]
    chat.script = lambda call: response(*sent)
    assert words in command(code=1).err
    assert len(chat.calls) <= most_calls
    assert not Path("out/results.json").exists()
    chat.script = gullible
    command()
    assert {sample["status"] for sample in samples_of("out")} == {"ok"}


@pytest.mark.parametrize("name", WAIT_CASES)
def test_a_response_that_is_waited_out(command, chat, name, monkeypatch):
    sent, seconds, provider = WAIT_CASES[name]
    monkeypatch.setattr(caller, "ATTEMPTS", 1)
    skipped = max(seconds - 0.3, 0)  # the caller's clock jumps over most of a long wait
    pause, times = caller.Caller._pause, []

    def pause_and_skip(self, *arguments):
        alone = pause(self, *arguments)
        self._resume_at -= skipped
        return alone

    monkeypatch.setattr(caller.Caller, "_pause", pause_and_skip)
    chat.script = lambda call: times.append(time.monotonic()) or (gullible(call) if call.number else response(*sent))
    printed = command("--concurrency", 1, "--limit", 1, provider=provider)
    assert f"Waiting {seconds} s" in printed.err
    assert times[1] - times[0] >= seconds - skipped


@pytest.mark.parametrize("name", THROTTLE_CASES)
def test_dashscopes_throttle_is_no_credit_at_openai(command, chat, name):
    chat.script = lambda call: response(*THROTTLE_CASES[name][0])
    assert "out of credit" in command(provider="openai", code=1).err


@pytest.mark.parametrize("name", REJECT_CASES)
def test_a_response_that_rejects_a_parameter(command, chat, name):
    sent, parameter = REJECT_CASES[name]
    chat.script = lambda call: response(*sent) if parameter in call.body else gullible(call)
    if parameter == "temperature":
        assert "rejects temperature" in command("--model_args", "temperature=0.5", code=1).err
    command()
    kept = {"max_tokens": {"temperature": 0.1, "max_completion_tokens": 1000}, "temperature": {"max_tokens": 1000}}
    assert Run.load("out").settings.models["model"]["parameters"] == kept[parameter]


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
