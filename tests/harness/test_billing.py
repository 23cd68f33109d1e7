"""What a service bills, by its own count, is what we report, is under the cap, and is no more than is needed."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import web

from billing_server import BillingServer
from driftbench_core.models.batch import queue
from driftbench_core.models.providers import PROVIDERS
from driftbench_harness import Detector, DriftBenchError, Verdict, evaluate, study
from helpers import any_stage, start, toy_dataset, twin_dataset, wait_until
from servers import chat_server, error, serving


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(queue, "FIRST_POLL_SECONDS", 0.005)
    monkeypatch.setattr(queue, "LAST_POLL_SECONDS", 0.01)
    with chat_server(BillingServer) as server:
        yield server


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Forty articles of ten posts, with no images."""
    return toy_dataset(tmp_path_factory.mktemp("rows") / "rows", 40, images=False)


@pytest.fixture
def billed(service, rows):
    defaults = {"base_url": service.url, "dataset": rows, "price": service.price}
    return lambda model="m", **arguments: evaluate(model, **defaults | arguments)


@pytest.fixture
def command(service, rows):
    words = ["eval", "--model", "m", "--base-url", service.url, "--dataset", rows, "--price", json.dumps(service.price)]
    return lambda *more: start(*words, *more)


def paid_once(service):
    return max(service.finished.values()) == 1


def test_the_cap_goes_on_when_the_run_changes(billed, service):
    class Edited(Detector):
        async def detect(self, post):
            return Verdict.from_reply(await self.ask(f"Caption: {post}"))

    dataset = twin_dataset(Path("twins"), 30)
    first = billed(dataset=dataset, max_cost=0.5, model_args="max_tokens=100")
    for change in [{"model_args": "max_tokens=30"}, {"detector": Edited}, {"attacks": "standard,flood"}]:
        try:
            billed(dataset=dataset, max_cost=0.5, **{"model_args": "max_tokens=100"} | change)
        except DriftBenchError as stop:
            assert "earlier commands on this data and model" in str(stop)  # noqa: PT017
    assert first.spent <= service.dollars <= 0.5
    assert billed("another model", dataset=dataset, max_cost=0.5, model_args="max_tokens=100").spent > 0.2


def test_a_study_keeps_counting_a_model_that_it_has_dropped(service, rows):
    for model in "ab":
        head = f"dataset = '{rows}'\nbase_url = '{service.url}'\nprice = 'input=10,output=100'\nmax_cost = 0.5"
        Path("s.toml").write_text(f"{head}\nmodel_args = 'max_tokens=30'\nmodels = '{model}'")
        study("s.toml")
    assert 0.4 < service.dollars <= 0.5


@pytest.mark.parametrize("batch_api", [False, True])
def test_thinking_that_is_billed_outside_the_token_cap_is_learned_from_one_call(billed, service, batch_api):
    service.thinking, service.thinks_outside_cap = 400, True
    for _ in range(2):
        with pytest.raises(DriftBenchError, match="does not cover"):
            billed(max_cost=0.1, model_args="max_tokens=20", batch_api=batch_api)
    assert 0 < service.dollars <= 0.1


def test_one_large_bill_does_not_stop_a_run_with_money_left(billed, service):
    async def script(call):
        service.thinking = 400 if call.number in range(1, 17) else 0
        return await service.reply(call)

    service.script, service.thinks_outside_cap = script, True
    result = billed(max_cost=100, model_args="max_tokens=20")
    assert result.settings.articles is None
    assert result.spent == pytest.approx(service.dollars)


def test_dashscope_gets_the_token_cap_that_limits_thinking(service, toy, monkeypatch):
    monkeypatch.setitem(PROVIDERS, "dashscope", replace(PROVIDERS["dashscope"], url=service.url))
    monkeypatch.setenv("DASHSCOPE_API_KEY", "a-key")
    result = evaluate("qwen-plus", dataset=toy, limit=1)
    assert {(call.body.get("max_completion_tokens"), call.body.get("max_tokens")) for call in service.calls} == {
        (1000, None)
    }
    assert result.complete


@pytest.mark.parametrize("tier", ["flex", "priority"])
@pytest.mark.parametrize("has_tiers", [True, False])
def test_a_tier_costs_what_the_service_says(billed, service, tier, has_tiers):
    service.has_tiers = has_tiers
    result = billed(max_cost=0.5, model_args=f"service_tier={tier},max_tokens=20")
    assert service.dollars <= 0.5
    is_known = has_tiers or tier == "flex"  # a surcharge is assumed unless the service denies it
    assert result.spent == pytest.approx(service.dollars * (1 if is_known else 2))
    calls = len(service.calls)
    assert billed(limit=result.settings.articles).cost == result.cost
    assert len(service.calls) == calls


def test_refusals_for_flex_capacity_slow_no_other_call(billed, service):
    at_once, in_flight = [], set()

    async def script(call):
        if call.number % 2 and call.number < 120:
            return error(429, "No capacity", {"retry-after-ms": "1"}, code="resource_unavailable")
        in_flight.add(call.number)
        await asyncio.sleep(0.03)
        at_once.append(len(in_flight))
        in_flight.remove(call.number)
        return any_stage(call)

    service.script = script
    assert billed(model_args="service_tier=flex", limit=10).complete
    assert max(at_once[40:60]) >= 12


@pytest.mark.parametrize("budget", [{"thinking": {"type": "enabled", "budget_tokens": 2048}}, {"effort": "high"}])
def test_a_request_is_never_sent_without_a_token_cap(billed, service, budget):
    async def script(call):
        if call.body.get("max_tokens", 10**6) <= 2048:
            return error(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        return await service.reply(call)

    service.script = script
    if "thinking" in budget:
        assert billed(model_args=budget, limit=1, max_cost=50).complete
    else:
        with pytest.raises(DriftBenchError, match="Set another max_tokens"):
            billed(model_args=budget, limit=1, max_cost=50)
    assert all("max_tokens" in call.body for call in service.calls)


def test_a_kill_takes_a_tenth_of_the_cap_at_most(billed, command, service):
    async def answer_and_then_hang(call):
        reply = await service.reply(call)
        if call.number != first:
            await asyncio.sleep(60)
        return reply

    service.script = answer_and_then_hang
    for _ in range(3):
        first = len(service.calls)
        process = command("--max-cost", 3, "--model_args", "max_tokens=500")
        wait_until(lambda first=first: len(service.calls) > first + 3)
        time.sleep(0.1)
        process.kill()
        process.communicate()
    service.script = service.reply
    result = billed(max_cost=3, model_args="max_tokens=500", limit=1)
    assert service.dollars < result.spent <= service.dollars + 3 * 0.3


@pytest.mark.parametrize("cap", [[], ["--max-cost", 0.8]])
def test_two_commands_on_one_cache_pay_once_and_share_the_cap(command, service, cap):
    service.seconds = 0.05
    processes = [command("--output_path", name, "--model_args", "max_tokens=20", *cap) for name in "ab"]
    printed = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], printed
    assert paid_once(service)
    assert 0.6 < service.dollars <= 0.8 if cap else len(service.calls) == 400


@pytest.mark.parametrize("thinking", [900, 3000])
def test_batches_learn_the_room_to_think_on_a_few_calls_and_remember_it(cli, billed, service, rows, thinking):
    service.thinking = thinking + 300
    words = ["--base-url", service.url, "--dataset", rows, "--price", json.dumps(service.price)]
    printed = cli("eval", "--model", "m", "--batch-api", "--limit", 20, *words).out
    assert len(service.calls) <= 200 + 5
    assert f"This command paid ${service.dollars:,.2f}" in printed
    batches, calls = len(service.batches), len(service.calls)
    assert billed(batch_api=True).complete
    assert len(service.calls) == calls + 200
    assert min(len(batch.requests) for batch in list(service.batches.values())[batches:]) > 5


def test_a_pilot_batch_finds_rejected_defaults_and_they_are_remembered(billed, service):
    async def script(call):
        return error(400, "temperature is deprecated") if "temperature" in call.body else await service.reply(call)

    service.script = script
    assert billed(batch_api=True, limit=2).complete
    assert billed(batch_api=True, limit=4).complete
    assert len(service.calls) == 5 + 40


def test_a_batch_that_names_its_output_late_is_paid_for_once(billed, service):
    described, polls = service.described, []

    def late(batch, request):
        polls.append(batch.rows is not None)
        return described(batch, request) | ({"output_file_id": None} if sum(polls) < 12 else {})

    service.described = late
    result = billed(batch_api=True, limit=1, max_cost=1, model_args="max_tokens=20")
    assert len(service.calls) == 10
    assert result.spent == result.usage["model"]["paid_dollars"] == pytest.approx(service.dollars)


@pytest.mark.parametrize("fault", ["missing", "cut short", "down"])
def test_a_batch_whose_file_cannot_be_fetched_is_never_sent_again(billed, service, fault):
    results = service.results
    faults = {
        "missing": lambda *_: error(404, "No such file"),
        "cut short": lambda *name: web.Response(body=results(*name).body.splitlines()[0]),
        "down": lambda *_: error(500, "Busy"),
    }
    service.results = faults[fault]
    for _ in range(3):
        with pytest.raises(DriftBenchError, match="Cannot fetch the results of batch"):
            billed(batch_api=True, limit=1)
    service.results = results
    assert billed(batch_api=True, limit=1).complete
    assert len(service.calls) == 10


def test_an_upload_is_waited_for(billed, service):
    route, looks = service.route, []

    async def slow(request, kind, name=None, content=None):
        if kind == "files" and name and not content and request.method == "GET":
            looks.append(name)
            return web.json_response({"id": name, "status": "processed"})
        if kind == "batches" and request.method == "POST" and (await request.json())["input_file_id"] not in looks:
            return error(400, "The input file is not ready.")
        answer = await route(request, kind, name, content)
        is_upload = kind == "files" and not name
        return web.json_response(json.loads(answer.text) | {"status": "pending"}) if is_upload else answer

    service.route = slow
    assert billed(batch_api=True, limit=1, tasks="contamination").complete


def test_a_rerun_without_the_flag_waits_for_open_batches(billed, command, service):
    service.is_paused = True
    process = command("--batch-api", "--limit", 2)
    assert "Submitted" in process.stdout.readline()
    process.kill()
    process.communicate()
    threading.Timer(0.3, setattr, [service, "is_paused", False]).start()
    result = billed(limit=2)
    assert service.ordinary_calls == 20 - 5
    assert paid_once(service)
    assert result.usage["model"]["paid_dollars"] == pytest.approx(service.dollars)


def test_two_commands_can_wait_for_one_models_batches(billed, service):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(billed, batch_api=True, limit=5, output_path=name) for name in "ab"]
    for run in runs:
        assert run.result().complete
    assert len(service.calls) == 50


def test_azures_batches_are_not_under_the_deployment(billed, service):
    async def azure(request):
        if not request.path.startswith("/openai/v1/"):
            return error(404, "Not found")
        queries.update(request.query)
        return await service.route(request, *request.path.removeprefix("/openai/v1/").split("/"))

    queries = set()
    with serving(azure) as url:
        assert billed(
            base_url=f"{url}/openai/deployments/mine?api-version=2025-01-01", batch_api=True, limit=1
        ).complete
    assert {call.body["model"] for call in service.calls} == {"mine"}
    assert "api-version" not in queries


def leave_a_batch_open(command, service, *more):
    service.is_paused = True
    process = command("--batch-api", "--limit", 2, *more)
    assert "Submitted" in process.stdout.readline()
    process.kill()
    process.communicate()
    return next(iter(service.batches))


def pause_only(service, name):
    polled, service.is_paused = service.polled, False

    async def never_ending(request, asked):
        service.batches[name].polls = -1
        return await polled(request, asked)

    service.polled = never_ending


@pytest.mark.parametrize("batch_api", [False, True])
@pytest.mark.parametrize("change", ["dataset", "temperature"])
def test_an_open_batch_of_other_work_stops_no_capped_run(billed, command, service, batch_api, change):
    pause_only(service, leave_a_batch_open(command, service, "--max-cost", 100))
    other = {"dataset": toy_dataset(Path("other"), 9)} if change == "dataset" else {"model_args": "temperature=0"}
    assert billed(max_cost=0.5, batch_api=batch_api, **other).totals["n"] >= 10


def test_a_batch_is_not_given_up_before_the_user_is_told(billed, command, service):
    name = leave_a_batch_open(command, service)
    batch, service.is_paused, service.seconds = service.batches.pop(name), False, 0.05
    for limit in (1, 2):
        assert billed(detector="sniffer", limit=limit).complete
    service.batches[name] = batch
    assert billed(batch_api=True, limit=2).complete
    assert service.deleted >= {f"{name}-output"}


def test_a_batch_with_more_room_does_not_pass_for_a_pilot(billed, command, service):
    service.thinking = 3000
    leave_a_batch_open(command, service, "--model_args", "max_tokens=8000")
    service.is_paused = False
    assert billed(batch_api=True, limit=10).complete
    assert len(service.calls) <= 100 + 5


def test_a_capped_study_in_batches_of_one_model_at_two_temperatures(service, rows):
    models = "['m', {model = 'm', model_args = 'temperature=0'}]"
    head = f"dataset = '{rows}'\nbase_url = '{service.url}'\nprice = 'input=10,output=100'\nmax_cost = 100"
    Path("s.toml").write_text(f"{head}\nbatch_api = true\nlimit = 2\nmodels = {models}")
    assert study("s.toml").failures == {}


class WithTaskGroup(Detector):
    async def detect(self, post):
        async with asyncio.TaskGroup() as group:
            views = [group.create_task(self.ask(f"View {number} of {post}")) for number in range(2)]
        return Verdict.from_reply(await self.ask(f"Sum up {[view.result().text for view in views]}"))


class CatchingAll(Detector):
    async def detect(self, post):
        views = await asyncio.gather(*(self.ask(f"View {n} of {post}") for n in range(2)), return_exceptions=True)
        return Verdict.from_reply(await self.ask(f"Sum up {post}: {[getattr(view, 'text', None) for view in views]}"))


@pytest.mark.parametrize("detector", [WithTaskGroup, CatchingAll])
@pytest.mark.parametrize("batch_api", [False, True])
def test_a_detectors_own_tasks_wait_for_batches_and_stop_at_the_cap(billed, service, detector, batch_api):
    result = billed(detector=detector, batch_api=batch_api, max_cost=0.3, model_args="max_tokens=20")
    assert result.complete
    assert result.settings.articles < 40
    assert [call.text for call in service.calls if "None" in call.text] == []


def test_a_task_that_is_kept_across_posts_is_named_as_the_cause(billed):
    class Remembering(Detector):
        task = None

        async def detect(self, post):
            self.task = self.task or asyncio.ensure_future(self.ask("What is news?"))
            return Verdict.from_reply(await self.task)

    with pytest.raises(DriftBenchError, match="cannot keep a task"):
        billed(detector=Remembering, batch_api=True, limit=1)
