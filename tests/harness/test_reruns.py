"""Running again never takes earlier results away, and the commands that follow find the right run."""

import json
import sys
from pathlib import Path

import pytest

from driftbench_harness import Run
from helpers import gullible, toy_dataset
from servers import error

DETECTOR = """
from driftbench_harness import Detector

class Mine(Detector):
    needs_model = False

    def detect(self, post):
        import rules
        return rules.verdict()
"""


@pytest.fixture
def evaluate_with(cli, toy, monkeypatch):
    """Run a detector whose verdict comes from a module that it imports."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mine.py").write_text(DETECTOR)

    def call(verdict, *more, code=0):
        Path("rules.py").write_text(f"import sys\nfrom driftbench_harness import Verdict\nverdict = lambda: {verdict}")
        sys.modules.pop("rules", None)
        return cli("eval", "--dataset", toy, "--tasks", "detection", "--detector", "mine:Mine", *more, code=code)

    return call


def real_recalls(pattern):
    return sorted(Run.load(path).results["detection"]["OI_OT"]["real_recall"] for path in Path().glob(pattern))


def test_an_edit_to_an_imported_module_makes_another_run_and_submission(cli, evaluate_with):
    for label in ("real", "fake", "fake"):
        evaluate_with(f"Verdict('{label}')")
        cli("submit")
    assert real_recalls("runs/*") == [0, 1]
    assert len(list(Path("submissions").glob("*.json"))) == 2


def test_a_named_folder_keeps_its_results_and_the_new_ones_are_kept_too(evaluate_with):
    evaluate_with("Verdict('real')", "--output_path", "out")
    assert "out keeps its earlier results" in evaluate_with("Verdict('fake')", "--output_path", "out", code=1).err
    assert real_recalls("out") == [1]
    assert real_recalls("out/Mine-*") == [0]


def test_a_changed_probability_makes_another_run_but_rounding_does_not(evaluate_with):
    for probability, runs in [(0.2, 1), (0.2000001, 1), (0.3, 2)]:
        evaluate_with(f"Verdict('real', probability={probability})")
        assert len(list(Path("runs").iterdir())) == runs


def test_a_submission_is_not_replaced_by_other_predictions_of_the_same_command(cli, evaluate_with):
    evaluate_with("Verdict('real')", "--output_path", "first")
    evaluate_with("Verdict('fake')", "--output_path", "second")
    cli("submit", "first")
    assert "holds another run's submission" in cli("submit", "second", code=1).err


@pytest.mark.parametrize(
    ("verdict", "cause"),
    [
        ("Verdict(None, status='failed')", "returned a failed verdict"),
        ("Verdict('real', status='failed')", "cannot have the status 'failed'"),
        ("sys.exit(0)", "rules.py, line 3 raised SystemExit"),
    ],
)
def test_a_detector_that_gives_up_fails_its_rows(evaluate_with, verdict, cause):
    assert cause in " ".join(evaluate_with(verdict, "--output_path", "out", code=1).out.split())
    evaluate_with("Verdict('real')", "--output_path", "out")
    assert cause in evaluate_with(verdict, "--output_path", "out", code=1).err
    assert Run.load("out").complete


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(0)",
        "Mine.set_up = lambda self: sys.exit(0)",
        "async def leave(): sys.exit(0)\nMine.detect = lambda self, post: asyncio.ensure_future(leave())",
    ],
)
def test_sys_exit_never_passes_for_success(evaluate_with, ending):
    Path("mine.py").write_text(f"import asyncio, sys\n{DETECTOR}\n{ending}")
    assert "exit" in evaluate_with("Verdict('real')", code=1).err.lower()


def test_report_and_submit_take_every_run_of_the_newest_study(cli, run, chat, toy):
    chat.script = gullible
    run(name="older")
    for models in ('["a", "dropped"]', '["a", "b"]'):
        Path("study.toml").write_text(f"dataset = '{toy}'\nbase_url = '{chat.url}'\nlimit = 1\nmodels = {models}")
        cli("study", "study.toml")
    cli("submit")
    assert sorted(json.loads(path.read_text())["system"] for path in Path("submissions").glob("*.json")) == ["a", "b"]
    assert cli("report").out.count("Report: runs/study/") == 2
    assert "for a single run" in cli("submit", "runs/study", "--name", "mine", code=1).err
    assert Run.load().system in ("a", "b")


@pytest.mark.parametrize(
    ("private", "public"),
    [
        ("fitted on /data/train with org/model", "fitted on train with org/model"),
        ("corpus='/home/me/pages.jsonl' and/or C:\\\\Users\\\\me\\\\x, 1/2", "corpus='pages.jsonl' and/or x, 1/2"),
        (r"fitted on C:\Users\Bob Smith\train today", "fitted on train today"),
        ("fitted on HERE/My Project/train with org/model", "fitted on train with org/model"),
        ("/data/train with org/model", "train with org/model"),
        ("A / B, served at http://10.0.0.1/v1 today", "A / B, served at own server today"),
    ],
)
def test_a_submission_drops_folders_and_keeps_the_words_around_them(cli, run, private, public):
    folder = run(limit=1).folder
    results = json.loads((folder / "results.json").read_text())
    Path("My Project").mkdir()
    results["settings"]["detector"]["options"]["weights"] = "/home/First Last/my weights"
    (folder / "results.json").write_text(json.dumps(results | {"notes": [private.replace("HERE", str(Path.cwd()))]}))
    cli("submit", "--out", "s.json")
    assert json.loads(Path("s.json").read_text())["notes"] == [public]
    assert "First Last" not in Path("s.json").read_text()


def test_an_incomplete_run_that_stops_early_is_completed_in_its_folder(run, chat):
    options = {"dataset": toy_dataset(Path("d"), 110, images=False), "tasks": "detection", "precision": 7}
    chat.script = lambda call: error(400, "no") if call.number % 20 == 0 else gullible(call)
    incomplete = run(output_path="out", **options)
    chat.script = gullible
    assert run(output_path="out", **options).totals["n"] < incomplete.totals["n"]
    assert Run.load("out").complete
