import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from driftbench_builder.output.writer import write
from driftbench_core import errors
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import BLIND_PROBES, About
from driftbench_core.data.rows import Row
from driftbench_core.files import read_stored
from driftbench_harness.audit.probes import BLIND
from driftbench_harness.audit.results import Audit
from helpers import SHARED, needs_shared, picture, real_weights, start, toy_rows


def audited(cli, *flags, out="out"):
    cli("audit", "--output_path", out, "--no-embeddings", *flags)
    return json.loads(Path(out, "results.json").read_text())["results"]["audit"]


def test_each_planted_shortcut_is_caught_by_its_own_probe(cli):
    def with_shortcut(row):
        row = replace(row, caption=f"Story {row.article_id}", image=picture(), image_evidence=[], text_evidence=[])
        changes = {
            "F_OI_OT": {"image": picture(kind="PNG")},
            "F_DI_OT": {"image_evidence": [{"title": "No", "source": None, "url": "https://snopes.com/x"}]},
            "F_OI_FT": {"caption": row.caption + "!"},
        }
        return replace(row, **changes.get(row.category, {}))

    write(map(with_shortcut, toy_rows(10)), About(name="d", source="generated"), Path("driftbench"))
    fingerprint = Dataset().manifest.fingerprint
    figures = audited(cli)
    probes = ["image_file", "evidence_only", "caption_only"]
    for setting, shortcut in zip(["OI_OT", "DI_OT", "OI_DT", "DI_DT"], [*probes, None], strict=True):
        assert [figures[setting][probe] for probe in probes] == [1 if probe == shortcut else 0.5 for probe in probes]
    assert figures["DI_OT"]["real_fact_checks"] == 0
    assert figures["DI_OT"]["fake_fact_checks"] == 1
    assert figures["DI_DT"]["duplicate_posts"] == 0.5
    assert figures["OI_OT"]["duplicate_posts"] == 0
    assert (
        "| Accuracy from the caption alone | 50.0% | 50.0% | 100.0% | 50.0% |"
        in Path("driftbench/README.md").read_text()
    )
    assert Dataset().manifest.fingerprint == fingerprint
    explained = {finding.setting: finding for finding in findings() if finding.probe != "evidence_sites"}
    assert {name: finding.probe for name, finding in explained.items()} == dict(zip(figures, probes, strict=False))
    assert [(feature.name, feature.points_to, feature.real, feature.fake) for feature in explained["OI_DT"].features][
        -1
    ] == (
        "!",
        "fake",
        0,
        1,
    )
    assert ("is PNG", "fake") in [(feature.name, feature.points_to) for feature in explained["OI_OT"].features]
    assert "(items found: 0)" in [
        feature.name for feature in explained["DI_OT"].features if feature.points_to == "real"
    ]
    assert Dataset().manifest.best_blind()["DI_OT"] == ("evidence_only", 1)


def findings():
    return read_stored(Path("out/results.json"), Audit).findings


def write_posts(post, articles=30):
    """`post(number, is_fake)` gives a row's caption, its image and its titles."""

    def row(number, category):
        caption, image, titles = post(number, category[0] == "F")
        evidence = [{"title": title, "source": None, "url": None} for title in titles]
        return Row(category, f"{number:03}", f"{category[0]}{number}", caption, image, evidence)

    rows = (row(number, category) for number in range(articles) for category in ("R_OI_OT", "F_OI_OT"))
    write(rows, About(name="d", source="pairs"), Path("driftbench"))


def test_a_shortcut_is_named_with_its_words_its_rows_and_its_remedy(cli):
    write_posts(lambda n, is_fake: (f"Story\x1b[2J\n{n}" + (" shocking" if is_fake and n < 24 else ""), None, []))
    out = cli("audit", "--output_path", "out", "--no-embeddings").out
    (finding,) = findings()
    assert "(caption_only) beats chance: 90.0% [" in finding.summary
    assert {int(row.id[8:11]) < 24 for row in finding.rows if row.label == "fake"} == {True}
    for text in (
        finding.summary,
        '"shocking" 0.0% / 80.0%',
        finding.rows[-1].id,
        "driftbench build filtered --dataset",
    ):
        assert text in out
    assert out.replace("\n", "").isprintable()


def test_the_audit_prints_no_warning_of_a_library(toy):
    command = [sys.executable, "-m", "driftbench_harness", "audit", "--dataset", toy, "--no-embeddings"]
    assert "Warning" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_a_probe_below_chance_is_reported(cli):
    # Each caption is real in one article and fake in the next, so a probe that remembers it is misled.
    write_posts(lambda n, is_fake: (f"story{(n + 1) % 30 if is_fake else n}", None, []))
    assert audited(cli)["OI_OT"]["caption_only"] < 0.3
    assert [(finding.standing, "near-copies" in finding.remedy) for finding in findings()] == [("below", True)]


@pytest.mark.parametrize(
    ("probe", "real", "fake"),
    [
        ("evidence_sites", {"source": "coast.example"}, {}),
        ("evidence_sites", {"url": "https://coast.example/news/1"}, {"url": "https://coast.example/hoax/1"}),
        ("evidence_dates", {"date": "2019-05-01"}, {"date": "2024-05-01"}),
    ],
)
def test_a_site_or_a_date_that_gives_the_label_away_is_caught(cli, probe, real, fake):
    def row(number, category):
        hit = {"title": "A page", "source": None, "url": None} | (fake if category[0] == "F" else real)
        return Row(category, f"{number:03}", f"{category[0]}{number}", f"Story {number}", None, [hit])

    rows = (row(number, category) for number in range(30) for category in ("R_OI_OT", "F_OI_OT"))
    write(rows, About(name="d", source="pairs"), Path("driftbench"))
    figures = audited(cli)["OI_OT"]
    assert figures[probe] == 1
    assert figures.keys() & {"evidence_sites", "evidence_dates"} == {probe}
    (finding,) = findings()
    assert finding.probe == probe
    assert "build filtered" not in finding.remedy
    assert Path("driftbench/README.md").read_text().count("Accuracy from the evidence's") == 1


def test_overlap_is_a_baseline_and_no_shortcut(cli):
    write_posts(lambda n, is_fake: (f"story{n}", None, [f"other{n}" if is_fake else f"story{n}"]))
    assert "OI_OT: no blind probe differs from chance" in cli("audit", "--no-embeddings").out
    manifest = Dataset().manifest
    assert manifest.audit["OI_OT"]["overlap"] == 1
    assert manifest.best_blind() == {"OI_OT": ("caption_only", 0.5)}
    assert "| Baseline: accuracy from caption-evidence overlap | 100.0% |" in Path("driftbench/README.md").read_text()
    assert [probe.key for probe in BLIND] == list(BLIND_PROBES)


def test_without_the_local_extra_the_audit_says_so_and_goes_on(cli, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    write_posts(lambda n, is_fake: (f"story{n}", picture((8 * n, 0, 0)), []))
    out = cli("audit").out
    assert "caption embeddings were left out" in out
    assert "pip install '.[local]'" in out
    assert Dataset().manifest.audit["OI_OT"].keys() & BLIND_PROBES.keys() == {
        key for key in BLIND_PROBES if "embedding" not in key
    }


@real_weights
def test_embeddings_find_what_no_word_and_no_file_property_shows(cli):
    animals = ["dog", "cat", "horse", "sheep", "rabbit", "tiger", "goat", "monkey"]
    cities = ["Paris", "Berlin", "Madrid", "Vienna", "Warsaw", "Prague", "Lisbon", "Munich"]

    def post(n, is_fake):
        colour = np.roll([200 + n, 0, 0], 2 if is_fake else 0)
        return (cities if is_fake else animals)[n], picture(tuple(colour.tolist()), kind="BMP"), []

    write_posts(post, 8)
    cli("audit", "--output_path", "out")
    result = read_stored(Path("out/results.json"), Audit)
    assert [finding.probe for finding in result.findings] == ["caption_embedding", "image_embedding"]
    assert list(result.embedders) == ["caption", "image"]


def test_a_folder_of_format_1_opens_and_is_audited_again(cli):
    stored = Path(__file__).parent.parent / "stored/v1/dataset"
    shutil.copytree(stored, "driftbench")
    Path("out").mkdir()
    shutil.copy(stored.parent / "audit/results.json", "out/results.json")
    before = read_stored(Path("out/results.json"), Audit)
    assert before.format_version == 1
    assert before.findings == []
    assert audited(cli) == before.results["audit"]
    assert read_stored(Path("out/results.json"), Audit).format_version == 2


def test_too_few_articles_give_no_figure_and_a_run_is_not_overwritten(cli, run, toy):
    assert "caption_only" not in audited(cli, "--dataset", toy, "--shuffle-labels")["OI_OT"]
    assert Dataset(toy).manifest.best_blind() == {}
    assert "another run" in cli("audit", "--dataset", toy, "--output_path", run(limit=1).folder, code=1).err


def test_a_partial_dataset_is_audited_and_shuffled_labels_hide_its_shortcut(cli):
    rows = (row for row in toy_rows(100, images=False) if row.category in ("R_OI_DT", "F_FI_FT"))
    write(rows, About(name="d", source="release"), Path("driftbench"))
    results = audited(cli)
    assert list(results) == ["R_OI_DT_vs_F_FI_FT"]
    assert results["R_OI_DT_vs_F_FI_FT"]["evidence_only"] == 1
    assert not any("build filtered" in finding.remedy for finding in findings())
    (control,) = audited(cli, "--shuffle-labels", out="control").values()
    for probe in ("caption_only", "evidence_only", "overlap"):
        assert control[probe] == pytest.approx(0.5, abs=0.1)
    assert Dataset().manifest.audit == results


@needs_shared
def test_the_shortcuts_of_the_release(cli):
    cli("build", "release", "--from", SHARED / "release", "--no-images")
    results = audited(cli)
    assert results["OI_DT"]["caption_only"] == pytest.approx(0.71, abs=0.04)
    assert results["OI_DT"]["overlap"] > 0.7
    assert results["OI_DT"]["evidence_only"] == pytest.approx(0.5, abs=0.02)
    assert results["R_OI_DT_vs_F_FI_FT"]["evidence_only"] > 0.8
    for figures in audited(cli, "--shuffle-labels", out="control").values():
        assert [figures[probe] for probe in ("caption_only", "evidence_only", "overlap")] == pytest.approx(
            [0.5] * 3, abs=0.03
        )


def test_the_card_gets_its_figures_although_nobody_reads_the_output():
    write_posts(lambda n, is_fake: (f"story{n}", None, []))
    process = start("audit", "--no-embeddings")
    process.stdout.close()
    process.wait()
    assert Dataset().manifest.best_blind() == {"OI_OT": ("caption_only", 0.5)}
