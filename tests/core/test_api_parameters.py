import json
from pathlib import Path

import pytest
from aiohttp import web

from driftbench_core.errors import DriftBenchError
from driftbench_core.models.arguments import parse_args
from helpers import grader, gullible, samples_of, toy_dataset
from servers import chat_server, completion, error

SECRET = "sk-very-secret-key"


def strict(call):
    """A model that takes neither of our defaults."""
    if "max_tokens" in call.body:
        return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", param="max_tokens")
    if "temperature" in call.body:
        return error(400, "`temperature` is deprecated for this model.")
    return gullible(call)


def test_rejected_defaults_are_dropped_once_and_recorded(run, chat):
    chat.script = strict
    result = run(concurrency=2)
    assert (result.drift_score, len(chat.calls)) == (0.75, 40 + 2 * 2)
    assert result.settings.models["model"]["parameters"] == {"max_completion_tokens": 1000}
    again = run()
    assert (again.settings, again.run_id, len(chat.calls)) == (result.settings, result.run_id, 44)


def test_a_rejected_value_of_the_users_stops_the_run_though_replies_without_it_are_cached(run, chat):
    chat.script = strict
    run()
    with pytest.raises(DriftBenchError, match=r"rejects temperature.*--model_args"):
        run(model_args="temperature=0.1")
    with pytest.raises(DriftBenchError, match=r"judge rejects temperature.*--judge_args"):
        run(tasks="judge", judge="judge", judge_base_url=chat.url, judge_args="temperature=0")


def test_an_error_that_quotes_the_request_changes_no_parameter(run, chat):
    chat.script = lambda call: error(422, f"Bad row: {list(call.body)}") if "0002" in call.text else gullible(call)
    result = run(concurrency=1, model_args="seed=1")
    assert (result.totals["failed"], len(chat.calls)) == (10, 40)


def thinker(needs, largest_cap=10**6, too_large="max_tokens is too large: {cap}."):
    def script(call):
        cap = call.body.get("max_tokens", largest_cap)
        if cap > largest_cap:
            return error(400, too_large.format(cap=cap))
        choice = {"finish_reason": "length", "message": {"content": None}}
        if cap > needs:
            choice = {"finish_reason": "stop", "message": {"content": gullible(call)}}
        usage = {"completion_tokens": min(cap, needs + 5), "completion_tokens_details": {"reasoning_tokens": needs}}
        return web.json_response({"choices": [choice], "usage": usage})

    return script


def test_room_to_think_is_learned_from_the_first_replies(run, chat):
    chat.script = thinker(needs=6000)
    result = run(concurrency=2)
    used = result.usage["model"]
    assert result.drift_score == 0.75
    assert len(chat.calls) == used["paid_calls"] <= 40 + 2 * 2
    assert (used["calls"], used["thinking_tokens"], used["output_tokens"]) == (40, 40 * 6000, 40 * 6005)
    assert used["paid_output_tokens"] > used["output_tokens"]
    assert result.settings.models["model"]["parameters"]["max_tokens"] == 16_000
    assert run().usage["model"]["paid_calls"] == run(model_args="max_tokens=50").usage["model"]["paid_calls"] == 0


@pytest.mark.parametrize("wording", ["max_tokens is too large: {cap}.", "Range of max_tokens should be [1, 3000]"])
def test_a_model_with_less_room_than_the_raised_cap_gets_a_lower_one(run, chat, wording):
    chat.script = thinker(1900, 3000, wording)
    with pytest.raises(DriftBenchError, match="another max_tokens in --model_args"):
        run(model_args="max_tokens=5000")
    result = run()
    assert (result.complete, result.drift_score) == (True, 0.75)
    assert all("max_tokens" in call.body for call in chat.calls)


@pytest.mark.parametrize(
    "odd", [{"finish_reason": 0}, {"logprobs": {"content": [{"token": "real", "logprob": None}]}}, {"logprobs": []}]
)
def test_an_odd_field_beside_a_good_reply_is_paid_for_once(run, chat, odd, monkeypatch):
    monkeypatch.setenv("DRIFTBENCH_API_KEY", "anything")
    chat.script = lambda call: web.json_response(
        {"choices": [{"message": {"content": "real, as anything shows"}} | odd]}
    )
    result = run(limit=1)
    assert (result.complete, len(chat.calls)) == (True, 10)
    assert samples_of(result.folder)[0]["explanation"] == "real, as anything shows"


def test_the_users_cap_stands_and_a_larger_one_asks_again(run, chat):
    chat.script = thinker(needs=2000)
    with pytest.raises(DriftBenchError, match="raise max_tokens"):
        run(model_args="max_tokens=1000")
    assert {call.body["max_tokens"] for call in chat.calls} == {1000}
    assert run(model_args="max_tokens=2500").drift_score == 0.75


def test_a_model_that_never_ends_is_paid_for_once(run, chat):
    chat.script = thinker(needs=10**5)
    assert run(limit=1, allow_unreadable=True).totals["truncated"] == 10
    assert max(call.body["max_tokens"] for call in chat.calls) == 16_000
    assert run(limit=1, allow_unreadable=True).usage["model"]["paid_calls"] == 0


@pytest.mark.parametrize("text", ["The post shows a post. " * 200, '{"label": "fake", "explanation": "It is long and'])
def test_a_loop_or_a_long_explanation_gets_no_more_room(run, chat, text):
    chat.script = lambda call: completion(text, "length")
    run(limit=1, allow_unreadable=True)
    assert len(chat.calls) == 10


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("reasoning_effort=none,top_p=none", {"reasoning_effort": "none"}),
        (
            "chat_template_kwargs={'thinking': False, 'a': None}",
            {"chat_template_kwargs": {"thinking": False, "a": None}},
        ),
        ('stop=["a,b", "c"], extra_body={"top_k": 1, "min_p": 0},', {"stop": ["a,b", "c"], "top_k": 1, "min_p": 0}),
        ("extra_body={'google': {'x': 1}}", {"extra_body": {"google": {"x": 1}}}),
        ("{'seed': 1}", {"seed": 1}),
        ("max_retries=3,tokenized_requests=False,tokenizer_backend=None,max_gen_toks=9", {"max_tokens": 9}),
    ],
)
def test_arguments_reach_the_request_as_meant(run, chat, typed, sent):
    run(limit=1, model_args=typed)
    del chat.calls[0].body["messages"]
    assert chat.calls[0].body == {"model": "scripted", "temperature": 0.1, "max_tokens": 1000} | sent


@pytest.mark.parametrize("typed", ["a", "a=1,b", "a={'b': 1", "a={'b': x}", "{1, 2}", "a=[{1, 2}]"])
def test_arguments_that_cannot_be_read_are_refused(typed):
    with pytest.raises(DriftBenchError, match="name=value"):
        parse_args(typed)


def test_an_azure_url_keeps_its_query_and_gets_its_header(run, chat, monkeypatch):
    monkeypatch.setenv("DRIFTBENCH_API_KEY", SECRET)
    run(limit=1, base_url=f"{chat.url}/deployments/d/chat/completions?api-version=2026-01-01")
    assert chat.calls[0].url == "/v1/deployments/d/chat/completions?api-version=2026-01-01"
    assert chat.calls[0].headers["api-key"] == SECRET


def test_a_key_among_the_arguments_is_sent_and_never_stored(cli, chat, toy):
    chat.script = lambda call: gullible(call) + str([call.headers, call.body["login"]])
    args = {"extra_headers": {"Authorization": f"Bearer {SECRET}", "X-Gate": SECRET + "2"}, "login": {"token": SECRET}}
    command = ["eval", "--model", "m", "--base-url", chat.url, "--dataset", toy, "--model_args"]
    printed = [cli(*command, json.dumps(args)), cli("submit"), cli("report")]
    assert chat.calls[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert (chat.calls[0].body["login"], "extra_headers" in chat.calls[0].body) == ({"token": SECRET}, False)
    assert SECRET not in str(printed)
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    cli(*command, json.dumps(args).replace(f"Bearer {SECRET}", "Bearer a-new-key"))
    assert len(chat.calls) == 40


def test_every_roles_key_is_checked_before_anything_is_paid(run, chat, monkeypatch):
    with pytest.raises(DriftBenchError, match="ANTHROPIC_API_KEY"):
        run(tasks="judge", judge="claude-sonnet-5")
    with pytest.raises(DriftBenchError, match="SERPER_API_KEY"):
        run(detector="lemma", detector_args="search=serper")
    with chat_server() as judge:
        judge.key, judge.script = SECRET, grader
        with pytest.raises(DriftBenchError, match="key was not accepted"):
            run(tasks="judge", judge="j", judge_base_url=judge.url)
        assert not chat.calls
        monkeypatch.setenv("DRIFTBENCH_API_KEY", SECRET)
        assert run(tasks="judge", judge="j", judge_base_url=judge.url, limit=1, model_args="api_key_env=none").complete


def test_a_run_with_mostly_no_labels_stops_early_unless_told_to_go_on(cli, chat):
    chat.script = lambda call: "It is a nice picture."
    command = ["eval", "--model", "m", "--base-url", chat.url, "--dataset", toy_dataset(Path("d"), 100)]
    stopped = cli(*command, "--concurrency", 4, "--output_path", "out", code=1)
    assert "'It is a nice picture.'" in stopped.err
    assert len(chat.calls) < 60
    assert not Path("out/results.json").exists()
    assert "--allow-unreadable" in cli(*command, "--limit", 1, code=1).err
    cli(*command, "--allow-unreadable", "--limit", 1, "--output_path", "out")
    assert {sample["status"] for sample in samples_of("out")} == {"invalid"}
