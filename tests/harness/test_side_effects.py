"""A key goes to one server, a dry run reaches none, and no flag is ignored."""

import asyncio
import json
import socket
from multiprocessing.pool import ThreadPool
from pathlib import Path

import openai
import pytest

from driftbench_core.models import ModelSpec
from driftbench_harness import Detector, DriftBenchError, Verdict, dry_run, evaluate
from helpers import any_stage, twin_dataset
from servers import Chat, chat_server


class KeyLog(Chat):
    """Remembers the key of every request, also of those for the list of models."""

    def __init__(self):
        super().__init__()
        self.keys = set()

    async def handle(self, request):
        self.keys.add(request.headers.get("Authorization"))
        return await super().handle(request)


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setenv("DRIFTBENCH_API_KEY", "default-key")
    monkeypatch.setenv("OTHER_KEY", "other-key")
    with chat_server(KeyLog) as first, chat_server(KeyLog) as second:
        first.script = second.script = any_stage
        yield first, second


def write_study(toy, first, second, own="", shared=""):
    models = f"[{{model = 'a'}}, {{model = 'b', base_url = '{second.url}'{own}}}]"
    Path("s.toml").write_text(f"dataset = '{toy}'\nlimit = 1\nbase_url = '{first.url}'\n{shared}\nmodels = {models}")


def test_a_key_that_two_servers_could_get_goes_to_neither(cli, toy, servers):
    first, second = servers
    write_study(toy, first, second)
    assert "api_key_env" in cli("study", "s.toml", code=1).err
    with pytest.raises(DriftBenchError, match="api_key_env"):
        evaluate("a", dataset=toy, base_url=first.url, tasks="judge", judge="b", judge_base_url=second.url)
    assert first.keys == second.keys == set()
    internal = {"internal_model": "b", "internal_base_url": second.url}
    with pytest.raises(DriftBenchError, match="api_key_env"):
        evaluate("a", dataset=toy, base_url=first.url, detector="sniffer", detector_args=internal)
    assert second.keys == set()


@pytest.mark.parametrize(("variable", "sent"), [("OTHER_KEY", "Bearer other-key"), ("none", None)])
def test_a_model_names_its_own_key(cli, toy, servers, variable, sent):
    first, second = servers
    write_study(toy, first, second, f", api_key_env = '{variable}'")
    cli("study", "s.toml")
    assert first.keys == {"Bearer default-key"}
    assert second.keys == {sent}
    assert "api_key_env" not in json.dumps(second.calls[0].body)
    assert "api_key_env" not in Path("runs/s/comparison.json").read_text()


@pytest.mark.parametrize(
    "setting", [{"shared": "model_args = 'api_key_env=OTHER_KEY'"}, {"own": ", api_key_env = 'DRIFTBENCH_API_KEY'"}]
)
def test_a_named_key_goes_to_one_server_too(cli, toy, servers, setting):
    first, second = servers
    write_study(toy, first, second, **setting)
    assert "is one server's key" in cli("study", "s.toml", code=1).err
    assert first.keys == second.keys == set()


def test_a_study_can_send_no_key_at_all(cli, toy, servers):
    first, second = servers
    write_study(toy, first, second, shared="model_args = 'api_key_env=none'")
    cli("study", "s.toml")
    assert first.keys == second.keys == {None}


def test_a_wrong_api_key_env_is_named_and_a_key_in_its_place_is_not(run):
    with pytest.raises(DriftBenchError, match="Set UNSET_KEY"):
        run(model_args="api_key_env=UNSET_KEY")
    with pytest.raises(DriftBenchError, match="name of an environment variable") as refusal:
        run(model_args="api_key_env=gsk_123")
    assert "gsk_123" not in str(refusal.value)


def own_client(url, how):
    request = {"model": "m", "messages": [{"role": "user", "content": "Real or fake?"}]}

    def ask():
        with openai.OpenAI(base_url=url, api_key="x", max_retries=0) as client:
            client.chat.completions.create(**request)

    class OwnClient(Detector):
        needs_model = how != "no model"

        async def detect(self, post):
            if how == "async":
                async with openai.AsyncOpenAI(base_url=url, api_key="x") as client:
                    await client.chat.completions.create(**request)
            elif how == "thread":
                await asyncio.get_running_loop().run_in_executor(None, ask)
            elif how == "pool":
                with ThreadPool(1) as pool:
                    pool.apply(ask)
            else:
                ask()
            return Verdict("real")

    return OwnClient


def test_a_dry_run_neither_runs_nor_prices_a_detector_with_no_model(chat, toy):
    counted = dry_run(dataset=toy, detector=own_client(chat.url, "no model"))
    assert chat.calls == []
    assert counted.dollars is None
    assert counted.most_dollars is None
    assert evaluate(dataset=toy, detector=own_client(chat.url, "no model"), limit=1).cost is None


@pytest.mark.parametrize("how", ["plain", "async", "thread", "pool"])
def test_a_dry_run_stops_before_a_detectors_own_request(chat, toy, how):
    with pytest.raises(DriftBenchError, match="connections of its own"):
        dry_run("gpt-6-luna", dataset=toy, detector=own_client(chat.url, how))
    assert chat.calls == []
    assert evaluate("gpt-6-luna", dataset=toy, detector=own_client(chat.url, how), limit=1).complete


def test_a_dry_run_counts_the_judge_of_a_detector_that_it_does_not_run(chat, toy):
    counted = dry_run(dataset=toy, detector=own_client(chat.url, "no model"), tasks="judge", judge="gpt-6-luna")
    assert 32 < counted.roles["judge"].calls <= counted.roles["judge"].most_calls


def test_a_dry_run_counts_a_model_that_the_detector_opens_itself(toy):
    class Opening(Detector):
        needs_model = False

        async def set_up(self):
            await self.resources.open("own", ModelSpec.parse("gpt-6-luna"))

        async def detect(self, post):
            return Verdict.from_reply(await self.ask(post.caption, role="own"))

    assert dry_run(dataset=toy, detector=Opening).calls == 16


def test_a_dry_run_does_not_ask_the_hub_about_a_served_model(chat, toy, monkeypatch):
    hosts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **options: hosts.append(host) or [])
    assert dry_run("my-lab/unreleased-model", base_url=chat.url, dataset=toy).calls == 40
    assert hosts == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"judge": "j"}, "--tasks detection,contamination,judge"),
        ({"judge_args": "temperature=0"}, "need --judge"),
        ({"attacks": "adaptive", "attacker_base_url": "http://127.0.0.1:1"}, "need --attacker"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(run, chat, arguments, message):
    with pytest.raises(DriftBenchError, match=message):
        run(**{"dataset": twin_dataset(Path("d"), 1)} | arguments)
    assert chat.calls == []


def test_guarded_allows_for_planted_items_in_its_calls(run, chat):
    chat.script = any_stage
    options = {"dataset": twin_dataset(Path("d"), 1), "detector": "guarded", "attacks": "planted,flood"}
    bound = dry_run("scripted", base_url=chat.url, **options).roles["model"].most_calls
    assert run(**options).notes == []
    assert len(chat.calls) <= bound
