import csv
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from huggingface_hub import parse_eval_result_entries

from driftbench_core.dataset import Dataset
from driftbench_core.files import digest
from driftbench_core.rows import SETTINGS, category_of, label_of
from driftbench_harness import Attack
from driftbench_harness.publish.compare import compare
from driftbench_harness.publish.submission import Submission
from helpers import ROOT, SHARED, flipped, grader, gullible, needs_shared, toy_dataset, truth
from servers import error, verdict

SCHEMA = ROOT / "docs/submission.schema.json"


@pytest.fixture
def submitted(cli, run, chat):
    chat.script = lambda call: grader(call) if call.body["model"] == "judge" else gullible(call)
    run(tasks="detection,contamination,judge,attribution", judge="judge", judge_base_url=chat.url)
    cli("submit", "--out", "s.json", "--hub-dataset", "org/bench@abc")
    return json.loads(Path("s.json").read_text())


def test_a_submission_stands_alone_and_verifies(cli, toy, submitted):
    assert "Verified on toy" in cli("verify", "s.json", "--dataset", toy).out
    assert json.loads(SCHEMA.read_text()) == Submission.model_json_schema()
    jsonschema.validate(submitted, json.loads(SCHEMA.read_text()))
    assert (submitted["system"], submitted["marks"]) == ("scripted", [])
    assert not re.search(rf"127\.0\.0\.1|{toy}", Path("s.json").read_text() + Path("s.card.md").read_text())
    assert "Drift score: 75.0%" in Path("s.card.md").read_text()
    entry = parse_eval_result_entries(yaml.safe_load(Path(".eval_results/s.yaml").read_text()))[0]
    assert (entry.dataset_id, entry.dataset_revision, entry.task_id, entry.value) == (
        "org/bench",
        "abc",
        "drift_score",
        0.75,
    )


EDITS = {
    "figure": (lambda s: s["results"]["detection"]["DI_OT"].update(real_f1=0.999), "results.detection.DI_OT.real_f1"),
    "drift score": (lambda s: s.update(drift_score=0.9), "drift_score"),
    "interval": (lambda s: s["intervals"]["detection"]["OI_OT"].update(accuracy=[0.9, 1]), "intervals"),
    "prediction": (lambda s: s["predictions"][0].update(prediction="fake"), "predictions give"),
    "dropped row": (lambda s: s["predictions"].pop(0), "missing: R_OI_OT/0000_0000"),
    "added row": (lambda s: s["predictions"].append(s["predictions"][0]), "repeated"),
    "article": (lambda s: s["predictions"][0].update(article_id="x"), "wrong article"),
    "limit": (lambda s: s["settings"].update(limit=1), "not part of the run"),
    "marks": (lambda s: s["settings"]["attack"].update(position="last"), "changed attack"),
    "dataset": (lambda s: s["dataset"].update(fingerprint="0" * 64), "another dataset"),
    "source": (lambda s: s["dataset"].update(source="release"), "dataset.source"),
    "not a number": (lambda s: s.update(drift_score=float("nan")), "finite"),
    "version": (lambda s: s.update(format_version=2), "Upgrade"),
}


def test_any_edit_fails_even_with_a_fresh_digest(cli, toy, submitted):
    for name, (edit, cause) in EDITS.items():
        edit(edited := json.loads(json.dumps(submitted)))
        Path("edited.json").write_text(json.dumps(edited | {"predictions_digest": digest(edited["predictions"])}))
        assert cause in cli("verify", "edited.json", "--dataset", toy, code=1).err, name
    assert "edited.json" in cli("leaderboard", ".", "--dataset", toy, code=1).err
    assert not Path("leaderboard").exists()


def ranking(cli, *flags):
    cli("leaderboard", *flags)
    lines = Path("leaderboard/leaderboard.md").read_text().splitlines()
    return [
        cells
        for line in lines
        if len(cells := [cell.strip() for cell in line.split("|")[1:-1]]) == 9 and "---" not in line
    ]


def test_marked_runs_verify_but_are_never_ranked(cli, run, chat, toy, sample):
    text_only = toy_dataset(Path("text"), images=False)
    cases = {
        "verified": {},
        "limited": {"limit": 2},
        "partial": {"tasks": "detection"},
        "changed attack": {"attack": Attack(position="last")},
        "text-only": {"dataset": text_only},
        "sample": {"dataset": sample},
        "incomplete": {"model_args": "seed=1"},
    }
    chat.script = lambda call: error(400, "no") if "seed" in call.body and "real OT story 0001" in call.text else "real"
    for mark, arguments in cases.items():
        cli("submit", run(**arguments).folder, "--name", mark, "--out", f"submissions/{mark}.json")
        cli("verify", f"submissions/{mark}.json", "--dataset", arguments.get("dataset", toy))
    rows = ranking(cli, "--dataset", toy, "--dataset", text_only, "--dataset", sample)
    assert {(row[0], row[1], row[2]) for row in rows if row[0] != "Rank"} == {
        ("1" * (mark == "verified"), mark, mark) for mark in cases
    }
    assert sum(row[0] == "Rank" for row in rows) == 3
    assert not any(row[0] == "1" for row in ranking(cli))
    assert "another run's submission" in cli("submit", "--out", "submissions/sample.json", code=1).err


@needs_shared
def test_the_papers_recalls_give_its_table_2(cli):
    printed = {(row["system"], row["setting"]): row for row in csv.DictReader((SHARED / "paper_pairs.csv").open())}
    recalls = {
        row["category"]: row["recall"]
        for row in csv.DictReader((SHARED / "paper_categories.csv").open())
        if row["system"] == "CMIE"
    }
    ids = Dataset(toy_dataset(Path("driftbench"), 1000, source="release")).articles
    lines = ["id,prediction,task"]
    for row_id, article in ids.items():
        label, tasks = label_of(row_id), {"detection": recalls[category_of(row_id)]}
        if category_of(row_id) in SETTINGS["DI_OT"]:
            tasks["contamination"] = printed["CMIE", "DI_OT_contaminated"][f"{label}_recall"]
        lines += [
            f"{row_id},{label if int(article) < round(10 * float(recall)) else flipped(label)},{task}"
            for task, recall in tasks.items()
        ]
    Path("Replay.csv").write_text("\n".join(lines))
    cli("score", "Replay.csv")
    cli("submit", "--out", "submissions/replay.json")
    cli("verify", "submissions/replay.json")
    rows = ranking(cli)
    assert rows[1][:2] == ["1", "Replay"]
    assert [row[2] for row in rows[2:8]] == ["as reported"] * 6
    reported = next(row for row in rows if row[1] == "CMIE")
    assert [float(cell.split()[0]) for cell in rows[1][3:]] == pytest.approx(
        [float(cell) for cell in reported[3:]], abs=0.15
    )

    page = Path("leaderboard/leaderboard.md").read_text()
    for setting, label in [("OI_OT", "OI_OT"), ("DI_OT", "DI_OT"), ("DI_OT_contaminated", "DI_OT planted")]:
        ours = re.findall(r"([\d.]+) \[", re.search(rf"^\| {label} +\|.*", page, re.M)[0])[:7]
        assert [*map(float, ours)] == pytest.approx([*map(float, list(printed["CMIE", setting].values())[2:])], abs=0.3)
    for (system, setting), row in printed.items():
        assert [system, setting.replace("_contaminated", " planted"), *list(row.values())[2:]] in rows


def test_compare(cli, run, chat):
    dataset = toy_dataset(Path("d"), 12)

    def wrong_on(articles):
        chat.script = lambda call: verdict(flipped(truth(call)) if int(call.caption[-4:]) < articles else truth(call))
        return run(dataset=dataset, model_args={"seed": articles})

    perfect, nearly, poor = map(wrong_on, (0, 2, 8))
    # Twenty wrong posts from two articles are two observations, not twenty.
    assert compare(perfect, nearly)[0].p_value == 0.5
    assert compare(perfect, poor)[0].p_value == 2 / 2**8
    assert compare(perfect, poor)[0].gain.value == pytest.approx(-8 / 12)
    assert "No difference is shown" in cli("compare", perfect.folder, perfect.folder).out
    cli("submit", poor.folder, "--out", "poor.json")
    assert "The runs differ: B" in cli("compare", "poor.json", perfect.folder).out
    assert "different datasets" in cli("compare", perfect.folder, run().folder, code=1).err


def test_a_model_served_under_its_path_is_submitted_without_it(cli, chat, toy):
    chat.script = gullible
    model = ["--model", "/home/me/my weights/llava", "--model_args", "proxy=http://private.test/x"]
    cli("eval", *model, "--base-url", chat.url, "--dataset", toy, "--limit", 1)
    cli("submit", "--out", "s.json")
    assert json.loads(Path("s.json").read_text())["system"] == "llava"
    assert not re.search("home|private", Path("s.json").read_text())
