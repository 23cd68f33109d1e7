"""Files of each released format must keep opening. Never regenerate them: add a folder for a new version."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import pytest

from driftbench_builder.generate.recipe import load_recipe
from driftbench_builder.output.writer import write
from driftbench_core.calls.cache import Cache
from driftbench_core.calls.ledger import Ledger
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.files import read_stored
from driftbench_core.models import ModelSpec, Request, open_model
from driftbench_core.models.batch.service import OpenBatch
from driftbench_harness import Run
from driftbench_harness.audit.results import Audit
from twin_scripts import partly_poisoned

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True, params=sorted(folder.name for folder in STORED.iterdir()))
def version(request, isolated):
    shutil.copytree(STORED / request.param, ".", dirs_exist_ok=True)
    return request.param


def only(*names):
    return pytest.mark.parametrize("version", names, indirect=True)


def test_the_dataset_reads_whole_and_keeps_its_fingerprint():
    dataset = Dataset("dataset")
    rewritten = write(dataset.rows(), About(name="again", source="generated"), Path("again"))
    assert (rewritten.fingerprint, sum(rewritten.counts.values())) == (dataset.manifest.fingerprint, 8)


def test_the_cache_still_answers():
    async def ask():
        async with open_model(ModelSpec.parse("gpt-4o-mini"), Ledger(Cache("cache")), dry_run=True) as model:
            return await model.ask(Request("A question.", b"image bytes", attempt=1))

    assert asyncio.run(ask()).text == "A scripted reply."


def test_the_run_and_the_submission_open_and_verify(cli, version):
    assert Run.load("run").drift_score == {"v1": 0.5, "v2": 0.875, "v3": 0.875, "v4": 0.875}[version]
    assert not cli("report", "run").err
    cli("submit", "run", "--out", "again.json")
    for file in ("submission.json", "again.json"):
        assert "Verified" in cli("verify", file, "--dataset", "dataset").out


def test_the_recipe_opens():
    assert load_recipe("recipe.toml", {}).variation["guidance_scale"] == 5.5


def test_the_audit_opens():
    assert read_stored(Path("audit/results.json"), Audit).counts["audit"]["OI_OT"]["n"] == 2


@only("v1")
def test_the_review_opens(cli):
    assert "50.0" in cli("review", "review.json").out


@only("v2", "v3")
def test_conditions_probabilities_and_removals_stay():
    run = Run.load("run")
    figures = run.rescored(run.samples()).results["robustness"]["all"]
    assert (figures["accuracy"], figures["brier"], figures["plant_removed"]) == pytest.approx((0.5, 0.34, 0.25))


@only("v1")
def test_intervals_are_computed_anew_wherever_they_are_shown(cli):
    """Version 1 stored [5.5, 94.5] for the drift score."""
    run = Run.load("run")
    assert run.intervals == run.rescored(run.samples()).intervals
    assert run.drift_score_interval == pytest.approx((0.103, 0.897), abs=0.001)
    cli("report", "run")
    cli("submit", "run", "--out", "submissions/again.json")
    shutil.copy("submission.json", "submissions")
    shown = [
        cli("verify", "submission.json", "--dataset", "dataset").out,
        cli("compare", "submission.json", "run").out,
        cli("leaderboard", "--dataset", "dataset").out,
        Path("run/report.html").read_text(),
        Path("submissions/again.card.md").read_text(),
    ]
    assert all(re.search(r"10\.3%?(,| to) 89\.7", text) for text in shown)


def test_a_changed_point_figure_still_fails(cli):
    fields = json.loads(Path("submission.json").read_text())
    Path("edited.json").write_text(json.dumps(fields | {"drift_score": 0.9}))
    assert "drift_score" in cli("verify", "edited.json", "--dataset", "dataset", code=1).err


def test_samples_cut_at_a_line_end_are_refused(cli):
    samples = Path("run/samples.jsonl")
    samples.write_text("".join(samples.read_text().splitlines(keepends=True)[:-1]))
    for words in (["report", "run"], ["submit", "run"], ["compare", "run", "submission.json"]):
        assert "samples.jsonl is cut short" in cli(*words, code=1).err


@only("v1")
def test_a_key_that_a_run_recorded_goes_no_further(cli):
    stored = json.loads(Path("run/results.json").read_text())
    stored["settings"]["models"]["model"]["parameters"] |= {"extra_headers": "{'X': 'sk-secret'}", "token": "sk-secret"}
    Path("run/results.json").write_text(json.dumps(stored))
    cli("report", "run", "--out", "made/report.html")
    cli("submit", "run", "--out", "made/again.json")
    assert not any("sk-secret" in path.read_text() for path in Path("made").rglob("*") if path.is_file())


def test_samples_open_as_a_table():
    frame = Run.load("run").to_pandas("dataset")
    assert len(frame) == len(Run.load("run").samples())
    assert all(frame.planted[frame.task == "contamination"].map(len) == 1)


@only("v3", "v4")
def test_the_study_file_opens(cli):
    assert "Qwen (evidence=both) with instructions, duplicates" in cli("study", "study.toml", "--dry-run").out


@only("v3", "v4")
def test_costs_prompts_and_open_batches_stay():
    run = Run.load("run")
    assert (run.cost, run.to_pandas("dataset").prompts[0]) == (6.6e-05, ["OT story 0000"])
    ledger = Ledger(cache := Cache("cache"), 2, "account")
    (batch,) = map(OpenBatch.model_validate_json, cache.notes("batch/model/").values())
    assert (batch.ids, batch.size) == (["batch_1"], 1)
    assert ledger.claims_of(batch.token) == {"a" * 64}
    assert ledger.spent == 1.5
    assert str(ledger).startswith("$1.75 of the cap")


@only("v3")
def test_an_incomplete_run_gets_bounds_in_the_place_of_its_figures(cli):
    assert Run.load("incomplete").robust_bounds == (0.5, 1)
    assert "50.0% to 100.0%" in cli("verify", "incomplete.json", "--dataset", "dataset").out


@only("v4")
def test_bounds_stay():
    assert Run.load("incomplete").robust_bounds == (0.5, 1)


@only("v3")
@pytest.mark.parametrize(("name", "is_ranked"), [("partial_twins", True), ("partial_twins_robust_only", False)])
def test_twins_that_lacked_a_condition_no_longer_count(cli, name, is_ranked):
    """Version 3 stored 75%."""
    printed = cli("verify", f"{name}.json", "--dataset", partly_poisoned()).out
    assert "Robust accuracy: 0.0%" in printed
    assert ("partial" not in printed) == is_ranked
