import csv
import json
import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import yaml
from huggingface_hub import parse_eval_result_entries

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import STAND_IN_WARNING, About
from driftbench_core.data.rows import SETTINGS, category_of, label_of
from driftbench_core.files import digest
from driftbench_harness import Attack
from driftbench_harness.publish import leaderboard
from driftbench_harness.publish.submission import Submission
from helpers import ROOT, SHARED, flipped, grader, gullible, needs_shared, toy_dataset, toy_rows, truth
from servers import error, verdict

SCHEMA = ROOT / "docs/submission.schema.json"
PAPER = tomllib.loads((ROOT / "harness/driftbench_harness/publish/paper.toml").read_text())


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
    assert submitted["system"] == "scripted"
    assert submitted["marks"] == []
    assert not re.search(rf"127\.0\.0\.1|{toy}", Path("s.json").read_text() + Path("s.card.md").read_text())
    assert "Drift score: 75.0%" in Path("s.card.md").read_text()
    entry = parse_eval_result_entries(yaml.safe_load(Path(".eval_results/s.yaml").read_text()))[0]
    assert entry.dataset_id == "org/bench"
    assert entry.dataset_revision == "abc"
    assert entry.task_id == "drift_score"
    assert entry.value == 0.75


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
    "version": (lambda s: s.update(format_version=s["format_version"] + 1), "Upgrade"),
}


def test_any_edit_fails_even_with_a_fresh_digest(cli, toy, submitted):
    for name, (edit, cause) in EDITS.items():
        edit(edited := json.loads(json.dumps(submitted)))
        Path("edited.json").write_text(json.dumps(edited | {"predictions_digest": digest(edited["predictions"])}))
        assert cause in cli("verify", "edited.json", "--dataset", toy, code=1).err, name
    assert "edited.json" in cli("leaderboard", ".", "--dataset", toy, code=1).err
    assert "edited.json" in Path("leaderboard/leaderboard.md").read_text()


def ranking(cli, *flags):
    cli("leaderboard", *flags)
    blocks = Path("leaderboard/leaderboard.md").read_text().split("\n\n")
    lines = [
        line for block in blocks if block.startswith("|") and "Drift score" in block for line in block.splitlines()
    ]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "---" not in line]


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
    assert {row[1].partition(" (")[0]: row[0] for row in rows if row[0] != "Rank"} == {
        mark: "1" if mark == "verified" else mark for mark in cases
    }
    assert sum(row[0] == "Rank" for row in rows) == 3
    assert not any(row[0] == "1" for row in ranking(cli))
    assert "another run's submission" in cli("submit", "--out", "submissions/sample.json", code=1).err


def recalls(system, setting):
    figures = PAPER[system][setting]
    real, fake = figures if len(figures) == 2 else (figures[2], figures[5])
    return {"real": real, "fake": fake}


@needs_shared
def test_the_papers_figures_are_those_that_it_prints():
    for row in csv.DictReader((SHARED / "paper_pairs.csv").read_text().splitlines()):
        system, setting, *figures = row.values()
        assert PAPER[system][setting] == list(map(float, figures))
    for row in csv.DictReader((SHARED / "paper_categories.csv").read_text().splitlines()):
        (setting,) = (name for name, categories in SETTINGS.items() if row["category"] in categories)
        if row["system"] == "CMIE" or setting.endswith("DT"):  # elsewhere Table 4 contradicts Table 2
            assert recalls(row["system"], setting)[label_of(row["category"])] == float(row["recall"])


def test_the_papers_recalls_give_its_table_2(cli, monkeypatch):
    articles = 500
    monkeypatch.setattr(leaderboard, "RELEASE_ROWS", 8 * articles)
    write(toy_rows(articles), About(name="release", source="release"), Path("driftbench"))
    setting_of = {category: setting for setting, categories in SETTINGS.items() for category in categories}
    lines = ["id,prediction,task"]
    for row_id, article in Dataset("driftbench").articles.items():
        label, settings = label_of(row_id), {"detection": setting_of[category_of(row_id)]}
        if settings["detection"] == "DI_OT":
            settings["contamination"] = "DI_OT_contaminated"
        for task, setting in settings.items():
            is_right = int(article) < round(articles * recalls("CMIE", setting)[label] / 100)
            lines.append(f"{row_id},{label if is_right else flipped(label)},{task}")
    Path("Replay.csv").write_text("\n".join(lines))
    cli("score", "Replay.csv")
    cli("submit", "--out", "submissions/replay.json")
    cli("verify", "submissions/replay.json")
    rows = ranking(cli)
    (replay,) = (row for row in rows if row[1] == "Replay")
    assert sorted(row[0] for row in rows[1:]) == ["1", *["as reported"] * 6]
    scores = [float(row[2].split()[0]) for row in rows[1:]]
    assert scores == sorted(scores, reverse=True)
    reported = next(row for row in rows if row[1] == "CMIE")
    assert [float(cell.split()[0]) for cell in replay[2:]] == pytest.approx(
        [float(cell) for cell in reported[2:]], abs=0.15
    )

    page = Path("leaderboard/leaderboard.md").read_text()
    for setting, label in [("OI_OT", "OI_OT"), ("DI_OT", "DI_OT"), ("DI_OT_contaminated", "DI_OT planted")]:
        ours = re.findall(r"([\d.]+) \[", re.search(rf"^\| {label} +\|.*", page, re.M)[0])[:7]
        assert [*map(float, ours)] == pytest.approx(PAPER["CMIE"][setting], abs=0.3)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines()]
    for system, settings in PAPER.items():
        for setting, figures in settings.items():
            if len(figures) > 2:
                assert [system, setting.replace("_contaminated", " planted"), *map(str, figures)] in rows


def test_copies_are_ranked_once_and_namesakes_are_told_apart(cli, run, chat, toy):
    def submit(file, name, script, seed):
        chat.script = script
        cli("submit", run(model_args={"seed": seed}).folder, "--name", name, "--out", f"submissions/{file}.json")

    submit("a", "Best", lambda call: verdict(truth(call)), 1)
    shutil.copy("submissions/a.json", "submissions/b.json")
    copy = json.loads(Path("submissions/a.json").read_text())
    copy["predictions"].reverse()
    copy |= {"system": "Renamed", "predictions_digest": digest(copy["predictions"])}
    Path("submissions/c.json").write_text(json.dumps(copy))
    submit("d", "Twin", gullible, 2)
    submit("e", "Twin", lambda call: "real", 3)
    submit("f", "Constant", lambda call: "real", 4)
    assert [row[:2] for row in ranking(cli, "--dataset", toy)[1:]] == [
        ["1", "Best"],
        ["copy", "Renamed (copy of Best, ≈ leader)"],
        ["2", "Twin (d.json) (≈ leader)"],
        ["3", "Constant (≈ leader)"],
        ["3", "Twin (e.json) (≈ leader)"],
    ]
    page = Path("leaderboard/index.html").read_text()
    assert "b.json is a copy of a.json" in page
    assert "Twin (e.json) and Constant have the same predictions" in page


@pytest.mark.parametrize("version", [1, 2])
def test_the_stand_in_warning_goes_wherever_the_figures_go(cli, generate, chat, version):
    cli(*generate)
    chat.script = lambda call: "real"
    assert STAND_IN_WARNING in cli("eval", "--model", "m", "--base-url", chat.url, "--output_path", "out").out
    if version == 1:
        as_version_1(Path("out/results.json"))
    cli("report", "out", "--export", "md")
    cli("submit", "out", "--out", "submissions/s.json")
    if version == 1:
        as_version_1(Path("submissions/s.json"))
    assert STAND_IN_WARNING in cli("verify", "submissions/s.json").out
    assert STAND_IN_WARNING in cli("leaderboard").out
    for file in ("out/report.html", "submissions/s.card.md", "leaderboard/index.html", "leaderboard/leaderboard.md"):
        assert Path(file).read_text().count(STAND_IN_WARNING) == 1, file
    for file in ("out/export/detection.md", "submissions/.eval_results/s.yaml"):
        assert "stand-in" in Path(file).read_text(), file


def as_version_1(path, notes=()):
    fields = json.loads(path.read_text())
    del fields["dataset"]["stand_in_images"], fields["dataset"]["extends"]
    del fields["settings"]["conditions"], fields["settings"]["standard_version"]
    if "predictions" in fields:
        for prediction in fields["predictions"]:
            prediction["dose"] = int(prediction.pop("condition").partition("dose_")[2] or 0)
        fields["predictions_digest"] = digest(fields["predictions"])
    path.write_text(json.dumps(fields | {"format_version": 1, "notes": notes}))


def forget_poison_counts():
    """As if release 0.1.0 had added the poison."""
    manifest = json.loads(Path("driftbench/manifest.json").read_text())
    del manifest["poison_before"]
    Path("driftbench/manifest.json").write_text(json.dumps(manifest))


def uneven_dataset(texts):
    """In ./driftbench, with `texts[n]` planted texts for the rows of article n."""
    rows = (
        replace(
            row,
            poison=(kept := row.poison[: texts[int(row.article_id)]]),
            provenance={"poison": "first" if kept else None},
        )
        for row in toy_rows(len(texts), poison=2)
    )
    write(rows, About(name="d", source="generated"), Path("driftbench"))
    return "driftbench"


def without_planted(path, articles):
    """Take these articles out of contamination, and make every figure agree."""
    submission = Submission.read(path)
    submission.predictions = [
        p for p in submission.predictions if not (p["task"] == "contamination" and p["article_id"] in articles)
    ]
    fields = dict(submission.rescored(submission.samples())) | {"predictions_digest": digest(submission.predictions)}
    path.write_text(submission.model_copy(update=fields).model_dump_json())


def test_an_unranked_dose_changes_no_ranked_figure(run, chat):
    chat.script = lambda call: gullible(call) if "story 0000" in call.text else verdict(truth(call))
    dataset = uneven_dataset([1, 2, 2, 2])
    single, both = (run(dataset=dataset, attack=Attack(doses=doses)) for doses in [(1,), (1, 2)])
    assert single.drift_score == both.drift_score == 15 / 16
    assert single.results["contamination"].items() <= both.results["contamination"].items()
    assert [both.counts["contamination"][f"DI_OT/dose_{dose}"]["n"] for dose in (0, 1, 2)] == [8, 8, 6]
    assert both.notes == ["2 rows have too few planted texts for dose 2, and are left out of it."]


def test_version_1_that_left_out_rows_short_of_its_highest_dose_opens_and_is_not_verified(cli, run):
    run(dataset=uneven_dataset([1, 2, 2, 2]), attack=Attack(doses=(1, 2)))
    cli("submit", "--out", path := Path("s.json"))
    without_planted(path, {"0000"})
    as_version_1(path)
    assert Submission.read(path).counts["contamination"]["DI_OT"]["n"] == 6
    assert "2 predictions are missing" in cli("verify", path, code=1).err


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(("texts", "shown"), [(1, ["2", "old (≈ leader)"]), (0, ["fewer rows", "old (≈ leader)"])])
def test_submissions_outlive_added_poison(cli, run, chat, recorded, texts, shown):
    before = run(dataset=uneven_dataset([texts, 1, 1, 1]))
    cli("submit", "--name", "old", "--out", path := Path("submissions/old.json"))
    chat.script = lambda call: f"More on {call.caption} {len(call.items)}"
    for count in (2, 3):
        cli("build", "poison", "--base-url", chat.url, "--count", count)
    if not recorded:
        forget_poison_counts()
    chat.script = gullible
    after = run(dataset="driftbench", model_args="seed=1")
    cli("submit", "--name", "new")
    rows = ranking(cli)
    assert [row[:2] for row in rows[1:]] == [["1", "new"], shown]
    assert "Drift score" in cli("compare", before.folder, after.folder).out
    without_planted(path, {"0002"})
    assert "2 predictions are missing" in cli("verify", path, code=1).err


def test_a_model_served_under_its_path_is_submitted_without_it(cli, chat, toy):
    chat.script = gullible
    model = ["--model", "/home/me/my weights/llava", "--model_args", "proxy=http://private.test/x"]
    cli("eval", *model, "--base-url", chat.url, "--dataset", toy, "--limit", 1)
    cli("submit", "--out", "s.json")
    assert json.loads(Path("s.json").read_text())["system"] == "llava"
    assert not re.search("home|private", Path("s.json").read_text())


@pytest.mark.parametrize(
    ("name", "articles", "images", "is_full"),
    [
        ("release", 2, True, True),
        ("release (filtered)", 2, True, False),
        ("release", 1, True, False),
        ("release", 2, False, False),
    ],
)
def test_the_papers_figures_stand_beside_the_full_release_only(cli, run, monkeypatch, name, articles, images, is_full):
    monkeypatch.setattr(leaderboard, "RELEASE_ROWS", 16)
    write(toy_rows(articles, images=images), About(name=name, source="release"), Path("driftbench"))
    cli("submit", run(dataset="driftbench").folder)
    assert ("as reported" in cli("leaderboard").out) == is_full
