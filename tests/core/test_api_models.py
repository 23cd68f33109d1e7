from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import web

from driftbench_core import errors
from driftbench_core.errors import DriftBenchError
from driftbench_core.models import ModelSpec
from driftbench_core.models.providers import PROVIDERS
from driftbench_harness import evaluate
from servers import chat_server, completion, error

SECRET = "sk-very-secret-key"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["gpt-6-luna"], ("openai", "gpt-6-luna", None)),
        (["claude-sonnet-4-5"], ("anthropic", "claude-sonnet-4-5", None)),
        (["openai:ft:gpt-6:org"], ("openai", "ft:gpt-6:org", None)),
        (["qwen-vl-plus"], ("dashscope", "qwen-vl-plus", None)),
        (["./gpt-6-luna"], ("hf", "./gpt-6-luna", None)),
        (["m", "http://h/d/chat/completions?api-version=1"], ("server", "m", "http://h/d?api-version=1")),
        (["org/name"], ("hf", "org/name", None)),
        (["llava:7b", "http://localhost:1/v1/"], ("server", "llava:7b", "http://localhost:1/v1")),
        (["hf-multimodal", None, "pretrained=org/name"], ("hf", "org/name", None)),
        (
            ["local-chat-completions", None, "model=m,base_url=http://h/v1/chat/completions"],
            ("server", "m", "http://h/v1"),
        ),
    ],
)
def test_model_names(typed, meant):
    Path("gpt-6-luna").mkdir()
    Path("gpt-6-luna/config.json").write_text("{}")
    assert ModelSpec.parse(*typed) == ModelSpec(*meant)


@pytest.mark.parametrize(
    "typed",
    [
        ["mystery"],
        ["m", f"http://h/v1?api-version=1&api-key={SECRET}"],
        ["m", "http://h/v1", f"token={SECRET}"],
        ["m", "http://h/v1", f"extra_headers={{'X-Key': {SECRET}"],
        ["openai:"],
        ["m", "localhost:8000"],
        ["m", f"http://u:{SECRET}@h"],
        ["gpt-6", None, f"api_key={SECRET}"],
    ],
)
def test_bad_model_names(typed):
    with pytest.raises(DriftBenchError) as refusal:
        ModelSpec.parse(*typed)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("name", PROVIDERS)
def test_each_provider_gets_its_own_key_and_parameters(name, chat, toy, monkeypatch):
    monkeypatch.setitem(PROVIDERS, name, replace(PROVIDERS[name], url=chat.url))
    with pytest.raises(DriftBenchError, match=PROVIDERS[name].key_variable):
        evaluate(f"{name}:m", dataset=toy)
    for other, provider in PROVIDERS.items():
        monkeypatch.setenv(provider.key_variable, f"key-of-{other}")
    evaluate(f"{name}:m", dataset=toy, limit=1, model_args="temperature=none,seed=3")
    assert chat.calls[0].headers["Authorization"] == f"Bearer key-of-{name}"
    limit = "max_completion_tokens" if name in ("openai", "dashscope") else "max_tokens"
    assert chat.calls[0].body.keys() == {"model", "messages", "seed", limit}


def test_a_base_url_server_gets_no_providers_secret(run, chat, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, SECRET)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {SECRET}")
    run(limit=1)
    assert SECRET not in str(chat.calls[0].headers)
    assert "Authorization" not in chat.calls[0].headers


def test_no_key_is_stored_or_shown(cli, chat, toy, monkeypatch):
    monkeypatch.setenv("DRIFTBENCH_API_KEY", SECRET)
    chat.script = lambda call: error(400, str(call.headers)) if call.number % 2 else str(call.headers)
    shown = cli("eval", "--model", "m", "--base-url", chat.url, "--dataset", toy, code=1)
    assert chat.calls[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert SECRET not in shown.out + shown.err
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_the_cache_tells_models_endpoints_and_parameters_apart(chat, toy):
    def paid(model="a", url=chat.url, **more):
        return evaluate(model, base_url=url, dataset=toy, limit=1, **more).usage["model"]["paid_calls"]

    with chat_server() as other:
        assert [paid(), paid(), paid("b"), paid(url=other.url), paid(model_args="seed=9")] == [10, 0, 10, 10, 10]
    assert paid(concurrency=2, model_args="timeout=5,max_tokens=9,max_retries=2") == 0


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (401, "Incorrect API key", "DRIFTBENCH_API_KEY"),
        (400, "API key not valid.", "DRIFTBENCH_API_KEY"),
        (404, "The model `m` does not exist", "model name"),
        (400, "Unknown model: m", "model name"),
        (429, "insufficient_quota", "out of credit"),
        (400, "Your credit balance is too low", "out of credit"),
    ],
)
def test_what_no_retry_can_mend_stops_the_run_at_once(run, chat, status, message, cause):
    chat.script = lambda call: error(status, message)
    with pytest.raises(DriftBenchError, match=cause):
        run(concurrency=2)
    assert len(chat.calls) <= 2


def test_a_server_that_is_not_there_stops_the_run(toy):
    with chat_server() as gone:
        pass
    with pytest.raises(DriftBenchError, match="connection"):
        evaluate("m", base_url=gone.url, dataset=toy)


def test_odd_but_valid_replies_are_kept(run, chat):
    odd = [
        lambda: completion([{"type": "thinking", "text": "real"}, {"type": "text", "text": "fake"}]),
        lambda: completion('{"label": "fake", "explanation": "half an emoji \\ud83d \ud83d"}'),
        lambda: web.json_response({"choices": [{"message": {"content": "fake"}}], "usage": None}),
    ]
    chat.script = lambda call: odd[call.number % 3]()
    assert run(limit=1).results["detection"]["OI_OT"]["fake_recall"] == 1
    assert len(chat.calls) == 10


def test_an_oversized_reply_fails_its_row_only(run, chat):
    chat.script = lambda call: "x" * 3_000_000 if call.number == 0 else "real"
    result = run(limit=1)
    assert (result.totals["failed"], len(chat.calls)) == (1, 10)
    assert "over the limit" in result.notes[0]


def test_a_missing_extra_names_the_install_command(toy, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(DriftBenchError, match=r"pip install '.\[local\]'"):
        evaluate("hf:org/name", dataset=toy)
