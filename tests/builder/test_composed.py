import json
import shutil
from dataclasses import replace
from pathlib import Path

import datasets
import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.data.rows import CATEGORIES
from helpers import toy_rows


def load(*config):
    rows = datasets.load_dataset("driftbench", *config, split="test", cache_dir="hf-cache")
    return list(rows.cast_column("image", datasets.Image(decode=False)))


def twin_rows(articles, paraphrase="Reworded"):
    for row in toy_rows(articles):
        words = {"OT": "Original", "DT": paraphrase, "FT": "Fabricated"}
        yield replace(row, caption=f"{words[row.category[-2:]]} {row.article_id}")


def build(rows, overwrite=True):
    return write(rows, About(name="twins", source="generated"), Path("driftbench"), overwrite=overwrite)


def test_a_reworded_fake_post_has_the_real_paraphrase_and_the_fake_image(cli):
    assert "F_OI_DT 8, F_DI_DT 8" in cli("build", "sample").out
    stored = {(row["category"], row["article_id"]): row for row in load()}
    assert {category for category, _ in stored} == set(CATEGORIES) == set(Dataset().manifest.counts)
    for config, image_from in [("F_OI_DT", "F_OI_OT"), ("F_DI_DT", "F_DI_OT")]:
        rows = load(config)
        assert len(rows) == 8
        for row in rows:
            real, fake, original = (stored[name, row["article_id"]] for name in ("R_OI_DT", image_from, "F_OI_OT"))
            assert row == fake | {
                "id": fake["id"].replace(image_from, config),
                "parent_id": original["id"],
                "category": config,
                "caption": real["caption"],
                "text_evidence": real["text_evidence"],
                "poison": [],
                "provenance": fake["provenance"] | {"text": real["provenance"]["text"], "poison": None},
            }
        assert f"| `{config}` | fake: " in Path("driftbench/README.md").read_text()


@pytest.mark.parametrize(
    ("is_left_out", "counts"),
    [
        (lambda row: "_DI_" in row.category, {"F_OI_DT": 3}),
        (lambda row: row.category.endswith("DT"), {}),
        (lambda row: row.id == "R_OI_OT/0001_0001", {"F_OI_DT": 2, "F_DI_DT": 2}),
        (lambda row: row.id == "F_DI_OT/0001_x0001", {"F_OI_DT": 3, "F_DI_DT": 2}),
    ],
)
def test_only_twins_with_the_parts_are_composed(is_left_out, counts):
    manifest = build(row for row in twin_rows(3) if not is_left_out(row))
    assert manifest.composed_counts == counts
    assert datasets.get_dataset_config_names("driftbench") == ["default", *manifest.counts, *counts]


def test_a_rebuild_leaves_no_stale_composed_rows():
    for paraphrase in ("First", "Second"):
        build(twin_rows(1, paraphrase))
        assert [row["caption"] for row in load("F_OI_DT")] == [f"{paraphrase} 0000"]
        assert len(list(Path("driftbench/data").iterdir())) == 10
    build(toy_rows(1))
    assert len(list(Path("driftbench/data").iterdir())) == 8
    assert "F_OI_DT" not in Path("driftbench/README.md").read_text()


def test_a_dataset_without_them_gets_them_and_is_otherwise_the_same(cli):
    build(twin_rows(2))
    cli("audit", "--output_path", "audit")
    expected = Dataset().manifest
    for shard in expected.composed_shards:
        Path("driftbench", shard.path).unlink()
    older = expected.model_dump(exclude={"composed_counts", "composed_shards"})
    Path("driftbench/manifest.json").write_text(json.dumps(older))
    shutil.copytree("driftbench", "old")
    assert build(twin_rows(2), overwrite=False) == expected
    cli("build", "poison", "--dataset", "old", "--out", "new")
    assert Dataset("new").manifest == expected
