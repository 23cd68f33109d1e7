import asyncio
import gc
import json
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from batch_servers import OpenAiServer
from driftbench_core.models.batch import queue
from driftbench_harness import study
from driftbench_harness.comparison import files
from helpers import ROOT, SHARED, any_stage, needs_shared, paid_once, start, toy_dataset, twin_dataset, wait_until
from servers import chat_server, completion, error


@pytest.fixture(autouse=True)
def quick_batches(monkeypatch):
    monkeypatch.setattr(queue, "FIRST_POLL_SECONDS", 0.001)
    gc.freeze()  # each upload is followed by a collection, which would walk all that pytest has imported
    yield
    gc.unfreeze()


@pytest.fixture
def no_figure(monkeypatch):
    """For tests about money: drawing a study's figure takes longer than its calls."""
    monkeypatch.setattr(files, "draw", lambda *_: {})


@pytest.fixture
def services():
    with ExitStack() as stack:
        servers = [stack.enter_context(chat_server(OpenAiServer)) for _ in range(3)]
        for server in servers:
            server.script = lambda call: completion(any_stage(call), tokens=(300, 60))
        yield servers


def study_file(services, head, path="main.toml"):
    """The models cost 0.1, 0.2 and 0.3 cents a call."""
    models = [
        f'[[models]]\nmodel = "m{n}"\nbase_url = "{server.url}"\nprice = {{ input = {2 * n}, output = {20 * n / 3} }}\n'
        for n, server in enumerate(services, 1)
    ]
    Path(path).write_text("\n".join([head, *models]))
    return path


def billed(services):
    return sum(0.001 * n * len(server.calls) for n, server in enumerate(services, 1))


@pytest.mark.parametrize("source", ["twins", pytest.param("news", marks=needs_shared)])
def test_a_study_is_killed_resumes_and_keeps_its_cap(cli, services, pdflatex, source):
    if source == "news":
        cli("build", "release", "--from", SHARED / "news", "--no-images")
    else:
        twin_dataset(Path("driftbench"), 30, images=False)
    head = 'tasks = "robustness"\nmax_cost = 4\ndetectors = ["vanilla", "sniffer", "cmie"]\nconcurrency = 4'
    file = study_file(services, f'{head}\nmodel_args = "max_tokens=200"')
    process = start("study", file)
    wait_until(lambda: billed(services) > 1)
    process.kill()
    process.communicate()
    assert not Path("runs/main/comparison.tex").exists()

    assert "The cap was reached" in cli("study", file).out
    assert 3.4 < billed(services) <= 4
    repeated = sum(len(server.calls) - len({call.text for call in server.calls}) for server in services)
    assert repeated <= 3 * 4
    systems = json.loads(Path("runs/main/comparison.json").read_text())["systems"]
    assert [system["name"] for system in systems[:3]] == [
        f"{detector}m1 (max_tokens=200)" for detector in ("", "SNIFFER-style + ", "CMIE + ")
    ]
    posts = [system["figures"]["Robust accuracy"]["posts"] for system in systems]
    assert len(posts) == 9
    assert min(posts) > 0.7 * max(posts)
    assert all("limited" in system["marks"] for system in systems)
    assert pdflatex("runs/main/comparison.tex")
    assert Path("runs/main/comparison.png").read_bytes().startswith(b"\x89PNG")
    resumed = study(file, max_cost=5).runs
    assert min(run.counts["robustness"]["original"]["n"] for run in resumed) > min(posts)
    assert 4 < billed(services) <= 5


def test_services_work_at_the_same_time_and_fail_alone(cli, services, toy):
    async def waits_for_the_other(call):
        while not all(server.calls for server in services):
            await asyncio.sleep(0.005)
        return any_stage(call)

    for server in services:
        server.script = waits_for_the_other
    services[1].script = lambda call: error(401, "Incorrect API key")
    file = study_file(services, f'dataset = "{toy}"\ndefences = ["none", "duplicates"]\nmax_cost = 100')
    failed = cli("study", file, code=1)
    assert failed.err.count("The key was not accepted") == 2
    assert "FAILED: m2; m2 with duplicates" in failed.err
    assert "m3 with duplicates" in Path("runs/main/comparison.md").read_text()
    services[1].script = any_stage
    services[1].calls.clear()
    result = study(file)
    assert result.complete
    assert len(result.runs) == 6
    assert all(map(paid_once, services))


def test_a_study_in_batches_under_a_cap(services, no_figure):
    toy_dataset(Path("driftbench"), 20, images=False)
    file = study_file(services, 'batch_api = true\ndetectors = ["vanilla", "cmie"]\nmax_cost = 1.5')
    Path(file).write_text(Path(file).read_text() + "batch_api = false\n")
    result = study(file)
    assert [bool(server.ordinary_calls) for server in services] == [False, False, True]
    spent = (billed(services) + 0.003 * len(services[2].calls)) / 2
    assert 1.2 < result.spent == pytest.approx(spent)
    assert spent <= 1.5
    articles = [run.settings.articles for run in result.runs]
    assert len(articles) == 6
    assert all(map(paid_once, services))
    assert max(articles) - min(articles) <= 3  # cheap systems use what is too little for a dear call's worst case


@pytest.mark.parametrize("failing", ["model", "judge"])
def test_batches_of_a_system_that_failed_do_not_hold_the_cap(services, no_figure, failing):
    toy_dataset(Path("driftbench"), 20, images=False)
    services[0].on_create = lambda batch: setattr(batch, "end", "failed")
    head = 'batch_api = true\ndetectors = ["vanilla", "cmie"]\nmax_cost = 1\n'
    if failing == "judge":
        head += f'tasks = "detection,judge"\njudge = "m1"\njudge_base_url = "{services[0].url}"\n'
    file = study_file(services, head)
    Path(file).write_text(Path(file).read_text() + "batch_api = false\n")
    result = study(file)
    assert "rejected batch" in result.failures["m1"]
    assert result.spent <= 1
    assert len(result.runs) == {"model": 4, "judge": 2}[failing]


@pytest.mark.parametrize("batch_api", [False, True])
def test_a_model_has_one_price_and_pays_once_whatever_its_token_cap(services, no_figure, toy, batch_api):
    models = '["m", { model = "m", model_args = "max_tokens=300", price = "input=2,output=10" }]'
    Path("s.toml").write_text(f'base_url = "{services[0].url}"\nprice = "input=9,output=9"\nmodels = {models}')
    runs = study("s.toml", dataset=toy, batch_api=batch_api).runs
    assert [run.cost for run in runs] == pytest.approx([40 * 0.0012 / (1 + batch_api)] * 2)
    assert paid_once(services[0])


def test_one_model_listed_twice_fails_alone(services, toy):
    said = "max_tokens is too large: 99999. This model supports at most 4096 completion tokens."
    services[0].script = lambda call: error(400, said) if call.body.get("max_tokens") == 99999 else any_stage(call)
    models = ", ".join(f'{{ model = "m", model_args = "max_tokens={cap}" }}' for cap in (99999, 100))
    Path("s.toml").write_text(f'base_url = "{services[0].url}"\nmodels = [{models}]')
    assert "m (max_tokens=100)" in [run.system for run in study("s.toml", dataset=toy).runs if run.complete]


def test_a_longer_reply_is_not_taken_for_a_random_prompt(services, no_figure, toy):

    def script(call):
        text = json.dumps(json.loads(any_stage(call)) | {"explanation": f"In {call.body['max_tokens']} tokens."})
        return completion(text, "length" if call.body["max_tokens"] == 50 else "stop")

    services[0].script = script
    models = ", ".join(f'{{ model = "m", model_args = "max_tokens={cap}" }}' for cap in (50, 500))
    Path("s.toml").write_text(f'base_url = "{services[0].url}"\ndetectors = "sniffer"\nmodels = [{models}]')
    assert study("s.toml", dataset=toy, batch_api=True).failures == {}


def test_the_models_price_is_not_the_judges(services, toy):
    Path("mine.py").write_text(
        "from driftbench_harness import *\nclass Mine(Detector):\n needs_model = False\n"
        " def detect(self, post): return Verdict('real', 'Why')"
    )
    judge = f'tasks = "judge"\njudge = "j"\njudge_base_url = "{services[0].url}"'
    Path("s.toml").write_text(f'{judge}\ndetectors = "mine:Mine"\nprice = "input=1,output=1"\nmax_cost = 1')
    assert "needs the price of j" in study("s.toml", dataset=toy).failures.popitem()[1]


def test_the_cap_holds_from_any_folder(services, no_figure, monkeypatch):
    toy_dataset(Path("data"), 30, images=False)
    file = Path(study_file(services[:1], 'dataset = "data"\nmax_cost = 0.1\nmodel_args = "max_tokens=100"')).resolve()
    study(file)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    study(file)
    assert 0.05 < billed(services) <= 0.1


def test_a_dry_run_sends_nothing(cli, services, toy):
    printed = cli("study", study_file(services, 'detectors = ["vanilla", "cmie"]'), "--dry-run", "--dataset", toy).out
    assert "CMIE + m3" in printed
    assert "In all. Expected: $" in printed
    assert not any(server.calls for server in services)
    assert not Path("runs").exists()


def test_names_and_files_beside_the_study(chat, toy):
    Path("paper").mkdir()
    shutil.copytree(toy, "paper/data")
    code = "from driftbench_harness import *\nclass Mine(Detector):\n needs_model = False\n"
    Path("paper/mine.py").write_text(code + " def detect(self, post): return Verdict('real')")
    Path("paper/s.toml").write_text(
        f'''dataset = "data"
        base-url = "{chat.url}"
        dose = [1, 2]
        models = ["a", "a", {{ model = "a", model_args = {{ temperature = 0, key = "hush" }} }},
                  {{ model = "b", name = "B" }}]
        detectors = ["mine:Mine", {{ detector = "vanilla", detector_args = "evidence=both" }}]'''
    )
    assert [run.system for run in study("paper/s.toml").runs] == [
        "a (evidence=both)",
        "a (evidence=both, temperature=0)",
        "B (evidence=both)",
        "Mine",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models = [", "not valid TOML"),
        ('modles = ["gpt-6-luna"]', "modles"),
        ("", "vanilla needs a model"),
        ('models = ["gpt-6-luna", "luna"]', "who serves 'luna'"),
        ('models = "gpt-6-luna"\ndetectors = ["vanilla", "cmei"]', "No detector 'cmei'"),
        ('models = "gpt-6-luna"\nmax_cost = -1', "max_cost"),
        ('[[models]]\nmodel = "gpt-6-luna"\nmax_cost = 5', "models.0.max_cost"),
        ('models = "qwen-vl-plus"\nmax_cost = 5', "needs the price of qwen-vl-plus"),
        (
            'judge = "gpt-6"\nprice = "judge.input=1,judge.output=1"\n[[models]]\nmodel = "gpt-6"\n'
            'price = "input=2,output=2"',
            "two different prices",
        ),
        ("format_version = 3", "Upgrade DriftBench"),
    ],
)
def test_a_bad_file_is_refused(cli, toy, text, message):
    Path("s.toml").write_text(text)
    assert message in cli("study", "s.toml", "--dataset", toy, code=1).err


def test_make_study():
    printed = subprocess.check_output(["make", "-n", "-C", ROOT, "study", "STUDY=a b.toml", "MAX_COST=5"], text=True)
    assert "study 'a b.toml' --max-cost '5'" in " ".join(printed.split())


def test_a_slow_upload_does_not_stop_another_model_at_the_cap(services, no_figure):
    """A batch holds nearly the whole cap from before its upload, and frees most of that."""
    toy_dataset(Path("driftbench"), 12, images=False)
    services[1].on_create = lambda batch: time.sleep(0.2)
    file = study_file(services[1:], "batch_api = true\nmax_cost = 0.2")
    Path(file).write_text(Path(file).read_text() + "batch_api = false\n")
    services[2].script = lambda call: time.sleep(0.01) or completion(any_stage(call), tokens=(300, 60))
    assert study(file).runs[1].settings.articles >= 6
