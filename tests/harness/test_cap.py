import asyncio
import json
import zlib
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from driftbench_core.data.dataset import Dataset
from driftbench_harness import Detector, DriftBenchError, Run, Verdict, evaluate
from helpers import any_stage, paid_once, samples_of, toy_dataset, twin_dataset
from servers import completion, error

PRICE = {"input": 10, "output": 100}


class Billing:
    """A server's own account. It bills any number of tokens that the request allows, and loses some replies."""

    def __init__(self, greed=None, faults=0):
        self.dollars, self.greed, self.faults = 0, greed, faults

    async def __call__(self, call):
        chance = zlib.crc32(f"{call.number}".encode())
        await asyncio.sleep(chance % 3 / 1000)
        if chance % 100 < self.faults:
            return error([429, 500][chance // 100 % 2], "Not billed", {"retry-after-ms": "1"})
        share = self.greed or (chance % 97 + 1) / 97
        tokens = round(share * len(call.text)) + 300 * bool(call.image), round(share * call.body["max_tokens"])
        self.dollars += (tokens[0] * PRICE["input"] + tokens[1] * PRICE["output"]) / 1e6
        if chance % 100 < 2 * self.faults:
            call.transport.abort()
        is_cut = chance % 100 < 3 * self.faults
        return completion("" if is_cut else any_stage(call), "length" if is_cut else "stop", tokens)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 5)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    caps=st.lists(st.floats(0, 8), min_size=1, max_size=2).map(sorted),
    concurrency=st.sampled_from([1, 3, 16, 256]),
    detector=st.sampled_from(["vanilla", "cmie", "sniffer", "lemma", "guarded"]),
    tasks=st.sampled_from(["contamination", "judge,attribution", "robustness"]),
    greed=st.sampled_from([None, 1]),
    faults=st.sampled_from([0, 4]),
)
def test_no_cap_is_passed(chat, twins, caps, concurrency, detector, tasks, greed, faults):
    chat.script = billing = Billing(greed, faults)
    scratch = Path(mkdtemp(dir="."))
    options = {"dataset": twins, "cache_dir": scratch, "output_path": scratch / "run", "base_url": chat.url}
    options |= {"concurrency": concurrency, "detector": detector, "tasks": tasks}
    options |= {"price": dict.fromkeys(["model", "judge"] if "judge" in tasks else ["model"], PRICE)}
    if "judge" in tasks:
        options |= {"judge": "j", "judge_base_url": chat.url}
    if tasks == "robustness":
        options |= {"attacks": "adaptive", "queries": 4, "attacker": "a", "attacker_base_url": chat.url}
        options["price"]["attacker"] = PRICE
    for cap in [*caps, caps[-1]]:
        try:
            assert billing.dollars - 1e-9 <= evaluate("m", max_cost=cap, **options).spent <= cap
        except DriftBenchError as stop:
            assert "does not cover one whole article" in str(stop)  # noqa: PT017
        assert billing.dollars <= cap


def test_a_capped_run_is_the_run_with_that_limit_and_goes_on(cli, run, chat):
    chat.script = lambda call: completion(any_stage(call), tokens=(100, 100))
    options = {"dataset": toy_dataset(Path("d"), 30, images=False), "detector": "cmie", "price": PRICE}
    capped = run(max_cost=4, **options)
    articles = capped.settings.articles
    assert (capped.complete, "limited" in capped.marks) == (True, True)
    assert Run.load(capped.folder).is_capped
    assert 0.85 * 4 < capped.cost <= capped.spent == pytest.approx(len(chat.calls) * 0.011)
    assert {sample["id"] for sample in samples_of(capped.folder)} == Dataset("d").select(articles)
    calls, limited = len(chat.calls), run(limit=articles, **options)
    assert (limited.results, limited.intervals, limited.cost) == (capped.results, capped.intervals, capped.cost)
    assert (run(max_cost=4, **options).results, len(chat.calls)) == (capped.results, calls)

    cli("submit", capped.folder, "--out", "submissions/s.json")
    assert "limited" in cli("verify", "submissions/s.json", "--dataset", "d").out
    assert f"{capped.cost:.2f}" in cli("leaderboard", "--dataset", "d").out
    cli("report", capped.folder)
    assert f"${capped.cost:.2f}" in (capped.folder / "report.html").read_text()
    stated = json.loads(Path("submissions/s.json").read_text())
    stated["settings"]["articles"] += 1
    Path("edited.json").write_text(json.dumps(stated))
    assert "missing" in cli("verify", "edited.json", "--dataset", "d", code=1).err

    full = run(max_cost=100, **options)
    assert (full.folder, "limited" in full.marks, paid_once(chat)) == (capped.folder, False, True)
    assert full.results == run(**options).results


def test_a_higher_cap_keeps_its_results_though_a_row_fails(run, chat):
    options = {"dataset": toy_dataset(Path("d"), 30, images=False), "price": PRICE}
    capped = run(max_cost=0.2, **options)
    failing = len(chat.calls) + 20
    chat.script = lambda call: error(400, "A bad row") if call.number == failing else any_stage(call)
    higher = run(max_cost=100, **options)
    assert (higher.folder, higher.totals["failed"], higher.totals["n"]) == (capped.folder, 1, 300)


class Forgiving(Detector):
    most_calls = 1

    async def detect(self, post):
        try:
            await self.ask(f"First: {post}")
            return Verdict.from_reply(await self.ask(f"Then: {post}"))
        except Exception:
            return Verdict("fake", "A guess.")


def test_a_detector_that_hides_errors_and_calls(run, chat):
    chat.script = lambda call: completion("real", tokens=(10, 1000))
    result = run(detector=Forgiving, max_cost=5, price="input=0,output=100")
    assert {sample["prediction"] for sample in samples_of(result.folder)} == {"real"}
    assert result.settings.articles == 2
    assert "made up to 2 calls on one post, though its most_calls is 1" in " ".join(result.notes)


def test_replies_with_no_token_count_are_not_free(run, chat):
    chat.script = lambda call: completion("real", tokens=(0, 0))
    result = run(max_cost=2.5, price="input=0,output=100")
    assert (result.cost, result.spent, len(chat.calls)) == (
        None,
        pytest.approx(2.4, abs=0.11),
        pytest.approx(25, abs=1),
    )


def test_searches_count(run, chat, search):
    chat.script = any_stage
    result = run(detector="lemma", detector_args="search=serper", price="input=0,output=0", max_cost=0.009)
    assert result.settings.articles < 4
    assert result.cost <= result.spent == pytest.approx(0.001 * len(search.bodies["/serper"]))
    assert result.spent <= 0.009


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--price input=X,output=Y"),
        (["--price", "input=1"], "output: missing"),
        (["--price", "input=-1,output=1"], "greater than or equal to 0"),
        (["--price", "input=1,output=1,juge.input=1,juge.output=1"], "given for the juge"),
        (["--price", "input=1,output=1", "--model_args", "max_tokens=none"], "needs a limit on a reply"),
        (["--price", "input=1,output=1", "--tasks", "judge", "--judge", "qwen-vl-plus"], "judge.input=X"),
    ],
)
def test_a_cap_that_cannot_be_kept_is_refused(cli, chat, toy, words, message):
    assert (
        message
        in cli("eval", "--model", "m", "--base-url", chat.url, "--dataset", toy, "--max-cost", 5, *words, code=1).err
    )
    assert not chat.calls
