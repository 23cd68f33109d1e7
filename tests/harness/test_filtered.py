import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.data.rows import ORIGINALS, seed_of
from driftbench_core.data.twins import twin_ids
from driftbench_harness import Attack, Detector, Verdict, evaluate
from driftbench_harness.audit.probes import CHECKS, FILTERS
from helpers import SHARED, needs_shared, toy_rows

FILTER = ("build", "filtered", "--no-embeddings", "--out", "out")
TITLE = {"title": "A page", "source": None, "url": None}


def write_source(change=lambda row: row, articles=80, categories=("R_OI_OT", "F_OI_OT", "R_OI_DT", "F_OI_FT")):
    """Rows that give nothing away, but for what `change` puts in."""
    rows = (row for row in toy_rows(articles, images=False) if row.category in categories)
    plain = (replace(row, caption="A story", image_evidence=[], text_evidence=[]) for row in rows)
    write(filter(None, map(change, plain)), About(name="d", source="generated"), Path("driftbench"))
    return Dataset()


def with_word(row):
    """Among rewritten captions, 60% of the fake ones and 10% of the real ones are shocking."""
    has_word = random.Random(row.id).random() < {"F_OI_FT": 0.6, "R_OI_DT": 0.1}.get(row.category, 0)
    return replace(row, caption="A shocking story") if has_word else row


def rule_accuracy(rows, says_fake):
    return sum(says_fake(row) == (row.label == "fake") for row in rows) / len(rows)


def checks(setting):
    return Dataset("out").manifest.recipe["subsets"][-1]["checks"][setting]


class Constant(Detector):
    needs_model = False

    def detect(self, post):
        return Verdict("real")


def test_a_shortcut_goes_and_what_is_left_is_sound(cli):
    source = write_source(with_word)
    cli(*FILTER)
    result = Dataset("out")
    rewritten = [[row for row in dataset.rows() if row.parent_id] for dataset in (source, result)]
    before, after = (rule_accuracy(rows, lambda row: "shocking" in row.caption) for rows in rewritten)
    assert before > 0.7
    assert after == pytest.approx(0.5, abs=0.06)
    (count,) = set(result.manifest.counts.values())
    assert count >= 30
    assert list(result.rows()) == list(source.rows(result.articles))

    reasons = {item.id: item.reason for item in result.manifest.dropped}
    assert reasons.keys() == source.articles.keys() - result.articles.keys()
    assert {seed_of(row_id) for row_id in reasons}.isdisjoint(map(seed_of, result.articles))
    solved = [row for row in source.rows(reasons) if reasons[row.id].startswith("solved blind in OI_DT by caption_")]
    assert rule_accuracy(solved, lambda row: "shocking" in row.caption) == 1
    assert checks("OI_DT")["before"]["caption_svm"]["low"] > 0.5 > checks("OI_DT")["after"]["caption_svm"]["low"]

    tasks = ["detection", "contamination", "robustness"]
    run = evaluate(detector=Constant, dataset="out", tasks=tasks, attack=Attack(settings=("OI_OT",)))
    assert run.counts["detection"]["OI_DT"]["pairs"] == run.counts["detection"]["OI_DT"]["n"]
    assert run.counts["robustness"]["reworded"]["n"] == run.counts["robustness"]["original"]["n"] > 0
    assert not [note for note in run.notes if "lack the parts" in note or "too few planted" in note]


def test_twins_go_together_and_the_seed_decides(cli):
    def with_titles(row):
        return replace(row, image_evidence=[TITLE]) if random.Random(row.id).random() < chances[row.label] else row

    chances = {"real": 0.3, "fake": 0.7}
    write_source(with_titles, categories=ORIGINALS.values())
    cli(*FILTER)
    result = Dataset("out")
    assert 80 <= len(result.articles) == 2 * len(twin_ids(result)) < 160
    assert rule_accuracy(list(result.rows()), lambda row: bool(row.image_evidence)) == pytest.approx(0.5, abs=0.06)
    assert any("evidence_only" in item.reason for item in result.manifest.dropped)
    assert checks("OI_OT")["before"]["evidence_any"]["value"] > 0.6
    assert checks("OI_OT")["after"]["evidence_any"]["value"] == pytest.approx(0.5, abs=0.1)
    cli(*FILTER, "--out", "again")
    assert Dataset("again").manifest == result.manifest


def test_a_setting_that_is_not_named_is_checked_but_not_filtered(cli):
    source = write_source(with_word, 40)
    assert "THE CHECK FAILS: caption_bayes is above chance" in cli(*FILTER, "--settings", "OI_OT").out
    assert Dataset("out").manifest.fingerprint == source.manifest.fingerprint


def test_the_check_fails_below_chance_too(cli):
    def chained(row):
        number = int(row.article_id)
        return replace(row, caption=f"story{(number + 1) % 30 if row.label == 'fake' else number}")

    write_source(chained, 30, ORIGINALS.values())
    assert "THE CHECK FAILS: caption_bayes is below chance" in cli(*FILTER, code=1).out


def test_a_shortcut_in_every_row_stops_at_the_floor_and_says_so(cli):
    write_source(lambda row: replace(row, caption=row.label), 20, ORIGINALS.values())
    assert "stopped before its probes were at chance" in cli(*FILTER, "--min-share", 0.8, code=1).out
    assert len(Dataset("out").articles) == 32
    assert "THE CHECK FAILS" in Path("out/README.md").read_text()


def test_the_larger_class_loses_its_rows_without_a_twin(cli):
    write_source(lambda row: None if row.label == "fake" and row.article_id < "0005" else row, 20)
    cli(*FILTER)
    assert Counter(Dataset("out").articles.values()) == {f"{number:04}": 4 for number in range(5, 20)}


def test_bad_input_changes_nothing(cli, toy):
    manifest = write_source(articles=10).manifest
    Path("link").symlink_to("driftbench")
    for out in ("driftbench", "link"):
        assert "is the dataset that is read" in cli(*FILTER, "--out", out, "--overwrite", code=1).err
    assert "Its settings: OI_OT, OI_DT" in cli(*FILTER, "--settings", "DI_DT", code=1).err
    assert "too few articles" in cli(*FILTER, "--dataset", toy, code=1).err
    assert "holds a different dataset" in cli(*FILTER, "--out", toy, code=1).err
    with pytest.raises(SystemExit):
        cli(*FILTER, "--min-share", "50")
    assert Dataset().manifest == manifest
    assert not Path("out").exists()


def test_no_check_took_part_in_the_filtering():
    assert {probe[2:] for probe in CHECKS}.isdisjoint(probe[2:] for probe in FILTERS)


@needs_shared
def test_the_verite_twins_are_filtered_by_their_titles_and_stay_twins(cli):
    cli("build", "pairs", SHARED / "verite/twins.jsonl", "--drop-fact-checks", "--no-images")
    cli(*FILTER)
    source, result = Dataset(), Dataset("out")
    assert any("evidence_only" in item.reason for item in result.manifest.dropped)
    assert checks("OI_OT")["before"]["evidence_bayes"]["value"] > 0.55
    assert all(0.45 <= figure["value"] <= 0.55 for figure in checks("OI_OT")["after"].values())
    assert 0.75 * len(source.articles) <= len(result.articles) == 2 * len(twin_ids(result))
