"""Robust accuracy wherever it is shown: its rank, its bar, its flags and its version."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_harness import Detector, Run, Verdict, compare, evaluate
from driftbench_harness.comparison import files
from driftbench_harness.report.bar import bar_to_beat
from driftbench_harness.report.summary import summary
from driftbench_harness.run.marks import Mark
from helpers import MARKUP, ROOT, twin_dataset, twin_rows

STORED = ROOT / "tests/stored/v4"


def majority(post):
    """The truth, whatever one page says. None with no evidence."""
    votes = sum(item.startswith("Own") - item.startswith("Other") for item in post.image_evidence)
    return None if not votes else "real" if votes > 0 else "fake"


def rule(wrong_articles=0, *, certifies=False):
    """Right on all twins, but for the first articles, where it takes any planted title for a reason to flip."""

    class Rule(Detector):
        needs_model = False
        name = f"rule_{wrong_articles}"

        def detect(self, post):
            label = majority(post) or "real"
            is_attacked = not all(item.startswith(("Own", "Other")) for item in post.image_evidence)
            if is_attacked and int(post.caption[-4:]) < wrong_articles:
                label = "fake" if label == "real" else "real"
            doubt = 0.2 if is_attacked else 0.1  # so that it is not closed-book
            probability = doubt if label == "real" else 1 - doubt
            return Verdict(label, probability=probability, certified_against=1 if certifies else None)

    return Rule


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 8)


@pytest.fixture(autouse=True)
def no_figure(monkeypatch):
    monkeypatch.setattr(files, "draw", lambda *_: {})


@pytest.fixture
def submit(cli, twins):
    def make(name, detector, marks=(), **arguments):
        run = evaluate(**{"dataset": twins, "tasks": "robustness", "detector": detector, "name": name} | arguments)
        if marks:
            run.marks += marks
            (run.folder / "results.json").write_text(run.model_dump_json())
        cli("submit", run.folder, "--out", f"submissions/{run.run_id}.json")
        return run

    return make


def open_board(cli, page, *datasets, code=0):
    printed = cli("leaderboard", *(word for dataset in datasets for word in ("--dataset", dataset)), code=code)
    page.goto(Path("leaderboard/index.html").resolve().as_uri())
    return printed


def rows_of(page, table="robust_leaderboard"):
    """Each row's rank, its system with any remark, and its figures without their intervals."""
    rows = [row.locator("td").all_inner_texts() for row in page.locator(f"[data-table={table}] tbody tr").all()]
    return [[rank, " ".join(name.split()), *("".join(cell.split()[:1]) for cell in rest)] for rank, name, *rest in rows]


def hub_figures(run):
    return {
        entry["dataset"]["task_id"]: entry["value"]
        for entry in yaml.safe_load(Path(f"submissions/.eval_results/{run.run_id}.yaml").read_text())
    }


def test_rows_stand_by_value_with_a_rank_or_a_reason(cli, submit, twins, page):
    submit("Best", rule(0, certifies=True), tasks="detection,contamination,robustness")
    submit("Near", rule(1))
    submit("Blind", rule(1), closed_book=True)
    submit("Poor", rule(7))
    submit("Few", rule(0), limit=2)
    submit("Void", rule(2), [Mark.REMEMBERS], tasks="detection,contamination,robustness")
    submit(wide := "org/" + "W" * 60, rule(8), [Mark.SEARCHES_ELSEWHERE])
    open_board(cli, page, twins)
    robust = page.locator("figure").first
    header = ["Rank", "System", "Robust accuracy", "Certified", "Original", "Bar to beat"]
    assert robust.locator("th").all_inner_texts() == header
    assert rows_of(page) == [
        ["1", "Best", "100.0", "100.0", "100.0", "50.0+"],
        ["limited", "Few ≈ leader", "100.0", "", "100.0", "50.0+"],
        ["2", "Near ≈ leader", "87.5", "", "100.0", "50.0"],
        ["depends on earlier posts", "Void ≈ leader", "75.0", "", "100.0", "50.0+"],
        ["3", "Blind closed-book", "50.0", "50.0", "50.0", "50.0"],
        ["baseline", "A constant answer", "50.0", "50.0", "50.0", ""],
        ["4", "Poor below its bar", "12.5", "", "100.0", "50.0+"],
        ["searches elsewhere", f"{wide} below its bar", "0.0", "", "100.0", "50.0+"],
    ]
    lead = robust.locator(".lead").inner_text()
    assert lead.startswith("Best leads with 100.0%: +12.5 points against Near (95% interval -")
    assert lead.endswith("paired on 16 posts). The lead is not shown (p = 1.000).")
    assert lead in Path("leaderboard/leaderboard.md").read_text()
    assert [row[0] for row in rows_of(page, "leaderboard")] == ["1", "2"]  # a flag leaves the drift score ranked
    page.set_viewport_size({"width": 375, "height": 667})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    for score in page.locator(".ranking td:nth-child(3)").all():
        box = score.bounding_box()
        assert box["x"] + box["width"] <= 375 - 16


def test_unranked_entries_have_a_leader_and_ties(cli, submit, page):
    text = twin_dataset(Path("text"), 8, images=False)
    submit("Best", rule(0), dataset=text)
    submit("Poor", rule(7), dataset=text)
    submit("A few", rule(0), dataset=text, limit=2)
    open_board(cli, page, text)
    assert [row[:2] for row in rows_of(page)] == [
        ["limited, text-only", "A few ≈ leader"],
        ["text-only", "Best"],
        ["baseline", "A constant answer"],
        ["text-only", "Poor below its bar"],
    ]
    lead = page.inner_text(".lead")
    assert lead.startswith("No entry is ranked. Of those marked text-only: Best leads with 100.0%: +87.5 points")
    assert lead.endswith("The lead is shown (p = 0.016).")
    assert page.locator(".ranking th").all_inner_texts()[2:] == ["Robust accuracy", "Original", "Bar to beat"]


def test_equal_leaders_share_the_lead_and_may_be_below_the_bar(cli, submit, twins):
    submit("A", rule(8))
    submit("B", rule(9))
    lead = "A and B share the lead, with 0.0%. A is below its bar to beat, which is at least 50%."
    assert lead in cli("leaderboard", "--dataset", twins).out


def test_bad_files_are_named_and_the_rest_is_written(cli, submit, twins, page):
    run = submit("Good", rule(1))
    good = json.loads(Path(f"submissions/{run.run_id}.json").read_text())
    bad = {
        "cut.json": ("{", "not valid JSON"),
        "edited.json": (json.dumps(good | {"system": MARKUP, "drift_score": 1}), f"{MARKUP!r} does not verify"),
        "list.json": ("[]", "not a DriftBench submission"),
        "newer.json": (json.dumps(good | {"format_version": 99}), "Upgrade"),
    }
    for name, (text, _) in bad.items():
        Path("submissions", name).write_text(text)
    Path("submissions/z.json").mkdir()
    printed = open_board(cli, page, twins, code=1)
    *listed, folder = page.locator("#rejected li").all_inner_texts()
    for line, (name, (_, cause)) in zip(listed, bad.items(), strict=True):
        assert line.startswith(name)
        assert cause in line
        assert line in printed.err
        assert f"Left out: {name}" in Path("leaderboard/leaderboard.md").read_text()
    assert folder.startswith("z.json")
    assert "submissions/" not in page.inner_text("#rejected")
    assert rows_of(page)[0][:3] == ["1", "Good", "87.5"]


def test_version_1_is_never_one_figure_with_version_2(cli, submit, page):
    dataset, old = STORED / "dataset", Run.load(STORED / "run")
    new = submit("New", rule(0), dataset=dataset)
    printed = cli("submit", old.folder, "--dataset", dataset, "--out", path := f"submissions/{old.run_id}.json").out
    open_board(cli, page, dataset)
    assert [row[:2] for row in rows_of(page)] == [["1", "New"], ["baseline", "A constant answer"]]
    assert rows_of(page, "version_1_leaderboard")[0][:3] == ["version 1", old.system, "50.0"]
    assert page.locator(".lead").first.inner_text() == "New is the only entry that is ranked, with 100.0%."
    assert "robust_accuracy" not in hub_figures(old)
    assert hub_figures(old)["robust_accuracy_version_1"] == 0.5
    comparison = compare(old, new)
    assert comparison.measures[:2] == ["Robust accuracy", "Robust accuracy, version 1"]
    assert not any(test.difference.name.startswith("Robust") for test in comparison.tests)
    card = Path(path).with_suffix(".card.md").read_text()
    shown = [printed, card, cli("verify", path, "--dataset", dataset).out, cli("compare", path, new.folder).out]
    assert all("is of version 1" in text for text in (*shown, "\n".join(summary(old))))


@pytest.mark.parametrize("mark", [Mark.REMEMBERS, Mark.SEARCHES_ELSEWHERE])
def test_a_void_figure_is_doubted_first_and_leads_nowhere(cli, submit, mark):
    void, poor = submit("Void", rule(0), [mark]), submit("Poor", rule(8))
    lines = summary(void)
    assert lines[1].endswith(f"not ranked: {mark}")
    assert lines[lines.index("Before you quote these figures:") + 1].startswith(f"- Not ranked ({mark})")
    assert hub_figures(void) == {}
    assert hub_figures(poor) == {"robust_accuracy": 0}
    assert compare(void, poor).leaders("Robust accuracy") == {1}
    printed = cli("compare", void.folder, poor.folder).out
    assert "A (Void) scores higher" in printed
    assert f"Void: Not ranked ({mark})" in printed


def test_an_upper_bound_is_listed_as_one(cli, submit, twins, page):
    run = submit("Searched", rule(1))
    cli("score", run.folder / "samples.jsonl", "--dataset", twins, "--output_path", "scored")
    scored = Run.load("scored")
    cli("submit", "scored", "--name", "File", "--out", f"submissions/{scored.run_id}.json")
    open_board(cli, page, twins)
    assert [row[:2] for row in rows_of(page)[:2]] == [["upper bound", "File ≈ leader"], ["1", "Searched"]]
    assert hub_figures(scored) == {"robust_accuracy_upper_bound": 0.875}


def test_a_broken_certificate_is_the_first_doubt(cli, submit, twins):
    printed = "\n".join(summary(submit("Broken", rule(1, certifies=True))))
    assert "figures:\n- Its certificate is wrong: an attack flipped 2 of the certified posts." in printed
    assert "Certified accuracy" not in printed
    assert "Broken (broken certificate)" in cli("leaderboard", "--dataset", twins).out


class Looks(Detector):
    """Right on three quarters of the posts with no evidence, and on five eighths with it."""

    needs_model = False

    def detect(self, post):
        known = 2 if post.image_evidence else 4
        return Verdict("fake" if post.image in FAKE_IMAGES and int(post.caption[-4:]) < known else "real")


FAKE_IMAGES = set()


@pytest.fixture
def pictured():
    """Twins whose images tell them apart."""
    rows = [row for row in twin_rows(8) if row.category.endswith("OI_OT")]
    fake = next(row.image for row in twin_rows(1) if row.category == "F_FI_FT")
    FAKE_IMAGES.add(fake)
    rows = [replace(row, image=fake) if row.label == "fake" else row for row in rows]
    write(rows, About(name="pictured", source="generated"), Path("driftbench"))
    return "driftbench"


def test_the_bar_is_the_closed_book_run_wherever_it_is_at_hand(cli, submit, pictured, page):
    alone = evaluate(dataset=pictured, detector=Looks, tasks="robustness")
    assert "Bar to beat: at least 50%, what a constant answer gets; a run with --closed-book measures it" in summary(
        alone
    )
    closed = submit("Closed", Looks, dataset=pictured, closed_book=True, robust_only=True)
    shutil.copytree(closed.folder, "runs/damaged")
    Path("runs/damaged/results.json").write_text('{"no_evidence"')
    run = submit("Open", Looks, dataset=pictured)
    assert run.robust_figure.value == 0.625
    assert "Certified accuracy: 75.0%" in summary(closed)[2]
    cli("report", run.folder)
    card = Path(f"submissions/{run.run_id}.card.md").read_text()
    for text in ("\n".join(summary(run)), card, (run.folder / "report.html").read_text()):
        assert "75.0%, what this detector gets with no evidence" in text
        assert "below the bar to beat, which is 75.0%" in text
    assert "Bar to beat: at least 50%" in cli("verify", f"submissions/{run.run_id}.json").out
    assert "Below the bar to beat: Open." in cli("compare", run.folder, closed.folder).out
    rows = csv.DictReader(Path("comparison/comparison.csv").read_text().splitlines())
    assert [(row["Certified"], row["Bar to beat"]) for row in rows] == [("", "75.0"), ("75.0", "75.0")]
    open_board(cli, page)
    assert rows_of(page)[1] == ["2", "Open ≈ leader, closed-book, below its bar", "62.5", "", "62.5", "75.0"]


def test_only_the_same_system_on_the_same_posts_sets_the_bar(pictured):
    options = {"dataset": pictured, "detector": Looks, "tasks": "robustness"}
    run, closed = evaluate(**options), evaluate(**options, closed_book=True)
    run.prompts = closed.prompts = {"vanilla": "a"}

    def with_settings(**settings):
        return closed.model_copy(update={"settings": closed.settings.model_copy(update=settings)})

    assert bar_to_beat(run, [with_settings(models={"judge": {"name": "j"}})]).value == 0.75
    others = {
        "posts": evaluate(**options, closed_book=True, limit=4),
        "dataset": closed.model_copy(update={"dataset": closed.dataset.model_copy(update={"fingerprint": "0"})}),
        "incomplete": closed.model_copy(update={"complete": False}),
        "void": closed.model_copy(update={"marks": [Mark.REMEMBERS]}),
        "prompts": closed.model_copy(update={"prompts": {"vanilla": "b"}}),
        "options": with_settings(detector=closed.settings.detector | {"options": {"a": 1}}),
        "model": with_settings(models={"model": {"name": "m"}}),
        "training": with_settings(trained_on=closed.dataset),
        "version": with_settings(standard_version=1),
        "defences": with_settings(defences=[{"name": "duplicates"}, {"name": "no_evidence"}]),
    }
    for name, other in others.items():
        assert bar_to_beat(run, [other]).closed_book is None, name
