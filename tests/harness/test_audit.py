import json
from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from helpers import SHARED, needs_shared, picture, toy_rows


def audited(cli, *flags, out="out"):
    cli("audit", "--output_path", out, *flags)
    return json.loads(Path(out, "results.json").read_text())["results"]["audit"]


def test_each_planted_shortcut_is_found_by_its_own_probe(cli):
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
    found = audited(cli)
    probes = ["image_file", "evidence_only", "caption_only"]
    for setting, shortcut in zip(["OI_OT", "DI_OT", "OI_DT", "DI_DT"], [*probes, None], strict=True):
        assert [found[setting][probe] for probe in probes] == [1 if probe == shortcut else 0.5 for probe in probes]
    assert (found["DI_OT"]["real_fact_checks"], found["DI_OT"]["fake_fact_checks"]) == (0, 1)
    assert (found["DI_DT"]["duplicate_posts"], found["OI_OT"]["duplicate_posts"]) == (0.5, 0)
    assert (
        "| Accuracy from the caption alone | 50.0% | 50.0% | 100.0% | 50.0% |"
        in Path("driftbench/README.md").read_text()
    )
    assert Dataset().manifest.fingerprint == fingerprint


def test_too_few_articles_give_no_figure_and_a_run_is_not_overwritten(cli, run, toy):
    assert "caption_only" not in audited(cli, "--dataset", toy, "--shuffle-labels")["OI_OT"]
    assert "another run" in cli("audit", "--dataset", toy, "--output_path", run(limit=1).folder, code=1).err


@needs_shared
def test_the_shortcuts_of_the_release(cli):
    cli("build", "release", "--from", SHARED / "release", "--no-images")
    found = audited(cli)
    assert found["OI_DT"]["caption_only"] == pytest.approx(0.71, abs=0.04)
    assert found["OI_DT"]["overlap"] > 0.7
    assert found["OI_DT"]["evidence_only"] == pytest.approx(0.5, abs=0.02)
    assert found["R_OI_DT_vs_F_FI_FT"]["evidence_only"] > 0.8
    for figures in audited(cli, "--shuffle-labels", out="control").values():
        assert [figures[probe] for probe in ("caption_only", "evidence_only", "overlap")] == pytest.approx(
            [0.5] * 3, abs=0.03
        )
