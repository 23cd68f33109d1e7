import itertools
import json
import threading
from pathlib import Path

import pytest

from batch_servers import AnthropicServer, Batch, OpenAiServer
from driftbench_core.models import Request
from driftbench_core.models.batch import open_batches, queue
from driftbench_core.models.batch.anthropic_batches import AnthropicBatches
from driftbench_core.models.batch.openai_batches import OpenAiBatches
from driftbench_harness import Detector, DriftBenchError, Verdict, dry_run, evaluate
from driftbench_harness.contracts import transcript
from helpers import any_stage, paid_once, samples_of, start, toy_dataset, twin_dataset, wait_until
from servers import chat_server, completion, error

PRICE = {"input": 1000, "output": 1000}  # 1.3 cents for a scripted call


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(queue, "FIRST_POLL_SECONDS", 0.01)
    monkeypatch.setattr(queue, "LAST_POLL_SECONDS", 0.01)
    monkeypatch.setattr(open_batches, "LISTING_DELAY_SECONDS", 0.05)
    monkeypatch.setattr(queue, "PILOT_REQUESTS", 1000)  # test_billing.py has the pilot batch


@pytest.fixture(params=[OpenAiServer, AnthropicServer], ids=["openai", "anthropic"])
def service(request, monkeypatch):
    with chat_server(request.param) as server:
        server.model = "anthropic:scripted" if request.param is AnthropicServer else "scripted"
        server.script, server.key = any_stage, "a-key-for-this-test-0"
        monkeypatch.setenv("DRIFTBENCH_API_KEY", server.key)
        yield server


@pytest.fixture
def batched(service, toy):
    defaults = {"base_url": service.url, "dataset": toy, "batch_api": True, "price": PRICE}
    return lambda **arguments: evaluate(service.model, **defaults | arguments)


def in_order(run):
    return sorted(map(json.dumps, samples_of(run.folder)))


@pytest.mark.parametrize(
    ("arguments", "rounds"),
    [({"model_args": "seed=1"}, 1), ({"detector": "cmie"}, 3), ({"detector": "guarded", "limit": 1}, 1)],
)
def test_batches_give_the_results_of_ordinary_calls_at_half_the_price(service, batched, arguments, rounds):
    run = batched(**arguments)
    assert len(service.batches) == rounds
    assert service.ordinary_calls == 0
    assert paid_once(service)
    assert run.usage["model"]["paid_calls"] == len(service.calls)
    read = {
        name
        for batch in service.batches.values()
        for name in ([batch.file, f"{batch.id}-output"] if batch.file else [batch.id])
    }
    assert service.deleted == read
    assert batched(batch_api=False, **arguments).usage["model"]["paid_calls"] == service.ordinary_calls == 0
    ordinary = batched(batch_api=False, cache_dir="other", **arguments)
    assert run.results == ordinary.results
    assert run.intervals == ordinary.intervals
    assert in_order(run) == in_order(ordinary)
    assert run.cost == pytest.approx(ordinary.cost / 2)
    assert run.settings == ordinary.settings


def test_judges_and_attackers_go_in_rounds_too(service, batched):
    roles = {"judge": service.model, "judge_base_url": service.url, "dataset": twin_dataset(Path("twins"), 3)}
    roles |= {"attacker": service.model, "attacker_base_url": service.url, "attacks": "adaptive", "queries": 4}
    roles["tasks"] = "robustness,judge,attribution"
    run = batched(**roles)
    assert paid_once(service)
    assert in_order(run) == in_order(batched(batch_api=False, cache_dir="other", **roles))


def test_batches_are_split_by_size_and_wait_for_the_queue(service, batched, monkeypatch):
    for kind in (OpenAiBatches, AnthropicBatches):
        monkeypatch.setattr(kind, "max_bytes", 30_000)
    service.most_queued = 7
    assert batched().complete
    assert len(service.calls) == 40
    assert paid_once(service)
    assert max(batch.size for batch in service.batches.values()) <= 30_020
    assert 1 < max(len(batch.requests) for batch in service.batches.values() if batch.end != "failed") <= 7


def test_an_expired_batch_is_kept_as_far_as_it_got(service, batched):
    def expire(batch):
        batch.end, batch.finished = "expired", 15

    service.on_create = expire
    assert batched().complete
    assert [len(batch.requests) for batch in service.batches.values()] == [40, 25, 10]
    assert paid_once(service)


def test_a_cancelled_batch_stops_the_run_and_loses_nothing(service, batched):
    def cancel(batch):
        batch.end, batch.finished = "cancelled", 15

    service.on_create = cancel
    with pytest.raises(DriftBenchError, match="was cancelled"):
        batched()
    service.on_create = lambda batch: None
    assert batched().usage["model"]["paid_calls"] == 25


@pytest.mark.parametrize("service", [OpenAiServer], indirect=True)
def test_a_failed_batch_gives_its_reason(service, batched):
    service.on_create = lambda batch: setattr(batch, "end", "failed")
    with pytest.raises(DriftBenchError, match="rejected batch batch0: invalid_model"):
        batched()


def test_rows_fail_alone_and_defaults_are_adapted(service, batched):
    def script(call):
        if "temperature" in call.body:
            return error(400, "temperature is deprecated for this model")
        if "real OT story 0000" in call.text and "planted" in call.text:
            return error(400, "A bad row")
        if "fake OT story 0001" in call.text and "planted" in call.text:
            return error(500, "Always down")
        return completion("", "length") if call.body["max_tokens"] == 1000 else any_stage(call)

    service.script, service.poll_errors = script, 2
    run = batched()
    assert run.totals["failed"] == 2
    assert run.totals["n"] == 40
    assert run.settings.models["model"]["parameters"] == {"max_tokens": 4000}
    service.script = any_stage
    assert batched().usage["model"]["paid_calls"] == 2


@pytest.mark.parametrize("was_made", [True, False])
def test_a_lost_answer_to_a_submission(service, batched, was_made):
    def lose(batch):
        service.on_create = lambda batch: None
        if not was_made:
            del service.batches[batch.id]
        # Somebody else's, of the same size.
        others = {f"other{n}": {"model": "theirs", "messages": [{"content": str(n)}]} for n in range(40)}
        service.batches["theirs"] = Batch("theirs", others, 0)
        return error(504, "Gateway timeout")

    service.on_create = lose
    assert batched().complete
    assert sum(call.body["model"] != "theirs" for call in service.calls) == 40
    assert paid_once(service)


@pytest.mark.parametrize("moment", ["before the id is known", "while it waits"])
def test_a_kill_pays_for_nothing_twice(service, batched, toy, capsys, moment):
    def kill(batch):
        if moment == "before the id is known":
            process.kill()
            process.wait()
        made.set()

    made, service.on_create, service.is_paused = threading.Event(), kill, True
    words = ["--base-url", service.url, "--dataset", toy, "--price", json.dumps(PRICE), "--max-cost", 1000]
    process = start("eval", "--model", service.model, "--batch-api", "--detector", "sniffer", *words)
    wait_until(made.is_set)
    if moment == "while it waits":
        assert "Submitted" in process.stdout.readline()
        process.kill()
    process.communicate()
    service.on_create, service.is_paused = lambda batch: None, False
    dry_run(service.model, base_url=service.url, dataset=toy)
    assert "has open batches" in capsys.readouterr().err
    run = batched(detector="sniffer", max_cost=1000)
    assert run.complete
    assert run.marks == []
    assert paid_once(service)
    assert run.spent == pytest.approx(len(service.calls) * 0.0065)


def test_a_batch_that_the_service_forgot_is_not_sent_again_unasked(service, batched):
    service.on_create = lambda batch: service.batches.clear()
    with pytest.raises(DriftBenchError, match="does not know batch"):
        batched()
    service.on_create = lambda batch: None
    service.batches["first"] = Batch("first", {}, 0)
    assert batched().complete


def test_a_cap_holds_for_batches(service, batched):
    service.script = lambda call: completion(any_stage(call), tokens=(200, 400))
    options = {"dataset": toy_dataset(Path("d"), 12, images=False), "detector": "cmie", "price": "input=1,output=100"}
    run = batched(max_cost=3, **options)
    spent = len(service.calls) * (200 + 40_000) / 2e6
    assert run.spent == pytest.approx(spent)
    assert 0.8 * 3 < run.cost <= spent <= 3
    assert run.marks[0] == "limited"
    assert run.complete
    assert batched(max_cost=100, **options).settings.articles is None
    assert paid_once(service)


def test_precision_stops_batches_at_the_same_article(service, batched):
    options = {"dataset": toy_dataset(Path("d"), 110, images=False), "precision": 4}
    run = batched(**options)
    assert 50 < run.settings.articles < 110
    assert in_order(run) == in_order(batched(batch_api=False, cache_dir="other", **options))


def test_what_has_no_batch_api_says_so(cli, toy):
    words = ["eval", "--dataset", toy, "--batch-api", "--model"]
    assert "needs a model of OpenAI or Anthropic" in cli(*words, "gemini-3-pro-preview", code=1).err
    with chat_server(OpenAiServer) as server:

        async def missing(request, *path):
            return error(404, "Not found")

        server.route = missing
        assert "has no batch API" in cli(*words, "m", "--base-url", server.url, code=1).err


def test_prompts_that_vary_are_paid_for_one_round_only(service, batched):
    class Unseeded(Detector):
        async def detect(self, post):
            await self.resources.models["model"].ask(Request(f"{next(numbers)}"))

    numbers = itertools.count()
    with pytest.raises(DriftBenchError, match="needs the same prompts"):
        batched(detector=Unseeded)
    assert len(service.batches) == 1


def test_a_fallback_is_not_paid_for_while_the_first_call_waits(service, batched):
    class Careful(Detector):
        async def detect(self, post):
            try:
                await transcript.ask(self.resources.models["model"], "first", Request(post.caption))
            except Exception:
                await transcript.ask(self.resources.models["model"], "second", Request(f"Fallback {post.caption}"))
            return Verdict("real")

    assert batched(detector=Careful).complete
    assert not any("Fallback" in call.text for call in service.calls)


def test_one_model_with_two_token_caps(service, batched):
    judge = {"judge": service.model, "judge_base_url": service.url, "tasks": "detection,judge"}
    assert batched(model_args="max_tokens=200", **judge).complete
    caps = {("Score each" in call.text, call.body["max_tokens"]) for call in service.calls}
    assert (True, 1000) in caps
    assert (True, 200) not in caps
    assert (False, 200) in caps
