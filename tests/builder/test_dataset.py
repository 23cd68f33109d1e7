import json
import shutil
from dataclasses import replace
from pathlib import Path

import datasets
import pytest
from filelock import FileLock

from driftbench_builder.output import shards, writer
from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.data.rows import CATEGORIES
from driftbench_core.errors import DriftBenchError
from driftbench_harness.audit import audit
from helpers import toy_dataset, toy_rows


def load(*config, **options):
    return datasets.load_dataset("driftbench", *config, split="test", cache_dir="hf-cache", **options)


def test_load_dataset_reads_the_sample(cli):
    cli("build", "sample")
    rows = load()
    assert len(rows) == len(set(rows["id"])) == 64
    assert rows.features["label"].names == ["real", "fake"]
    assert set(rows["category"]) == set(CATEGORIES)
    assert set(rows["parent_id"]) - {None} <= set(rows["id"])
    for config in (load("R_DI_OT"), load("R_DI_OT", streaming=True)):
        assert [row["category"] for row in config] == ["R_DI_OT"] * 8
        assert next(iter(config))["image"].size == (512, 512)
        assert "stand-in" in next(iter(config))["provenance"]["image"]
    card = Path("driftbench/README.md").read_text()
    assert all(words in card for words in ("fabricated news", "model-written", "stand-in", "scikit-image"))
    assert "| `label` | The integer 0 (real) or 1 (fake) |" in card
    assert {(row["category"][0], row["label"]) for row in rows.remove_columns("image")} == {("R", 0), ("F", 1)}


def test_a_seed_pair_has_five_images_and_evidence_follows_content(sample):
    rows = {row.category: row for row in Dataset(sample).rows() if row.article_id == "rocket"}
    assert len({row.image for row in rows.values()}) == 5
    assert rows["R_DI_DT"].image == rows["R_DI_OT"].image
    assert rows["R_DI_DT"].caption == rows["R_OI_DT"].caption
    assert rows["F_FI_FT"].caption == rows["F_OI_FT"].caption
    assert rows["R_DI_DT"].image_evidence == rows["R_DI_OT"].image_evidence != rows["R_OI_OT"].image_evidence
    assert rows["R_DI_DT"].text_evidence == rows["R_OI_DT"].text_evidence


def test_a_rebuild_never_loads_stale_rows():
    for seeds in (2, 3):
        write(toy_rows(seeds, images=False), About(name="toy", source="pairs"), Path("driftbench"), overwrite=True)
        assert len(load()) == 8 * seeds
        assert len(load("R_DI_OT")) == seeds
        assert load()[0]["image"] is None
    assert len(list(Path("driftbench/data").iterdir())) == 8


def test_only_the_sample_or_the_same_dataset_is_replaced(cli):
    out = Path("driftbench")
    cli("build", "sample")
    toy_dataset(out)
    toy_dataset(out)
    with pytest.raises(DriftBenchError, match="--overwrite"):
        toy_dataset(out, seeds=5)
    assert "different dataset" in cli("build", "sample", code=1).err
    assert len(list(Dataset(out).rows())) == 32
    (out / "notes.txt").write_text("mine")
    cli("build", "sample", "--overwrite")
    assert (out / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_files_is_left_alone(cli):
    Path("work").mkdir()
    Path("work/README.md").write_text("mine")
    cli("build", "sample", "--out", "work", code=1)
    assert Path("work/README.md").read_text() == "mine"


def test_a_build_that_fails_changes_nothing():
    def failing():
        yield from toy_rows(150)
        raise OSError("disk")

    before = list(Dataset(toy_dataset(Path("old"))).rows())
    for out in ("old", "new"):
        with pytest.raises(OSError, match="disk"):
            write(failing(), About(name="toy", source="generated"), Path(out), overwrite=True)
    assert list(Dataset("old").rows()) == before
    assert not Path("new").exists()


def test_rows_survive_many_groups_and_files(monkeypatch):
    unsplit = Dataset(toy_dataset(Path("one"), 7))
    monkeypatch.setattr(shards, "GROUP_ROWS", 2)
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    split = Dataset(toy_dataset(Path("many"), 7))
    assert len(split.manifest.shards) == 32
    assert split.manifest.fingerprint == unsplit.manifest.fingerprint
    assert list(split.rows()) == list(unsplit.rows())
    assert [len(variant_set.variants) for variant_set in split.variant_sets()] == [3] * 14


def test_limits_are_balanced_and_nested_and_keep_all_variants(toy):
    dataset = Dataset(toy)
    assert dataset.select(1) < dataset.select(2) < dataset.select(99) == dataset.select()
    assert sorted(row.category for row in dataset.rows(dataset.select(2))) == sorted([*CATEGORIES] * 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fields: fields.update(format_version=4), "Upgrade"),
        (lambda fields: fields["shards"][0].update(path="../../secret.parquet"), "shards.0.path"),
        (lambda fields: fields["shards"][0].update(size=1), "was changed"),
    ],
)
def test_a_bad_manifest_is_named(toy, change, cause):
    manifest = shutil.copytree(toy, Path("copy")) / "manifest.json"
    change(fields := json.loads(manifest.read_text()))
    manifest.write_text(json.dumps(fields))
    with pytest.raises(DriftBenchError, match=cause):
        Dataset("copy")


def add_poison(before):
    about = About(name="toy", source="generated", extends=[before.manifest.fingerprint])
    return write((replace(row, poison=["new"]) for row in before.rows()), about, before.folder)


def audit_beside(cli, monkeypatch, build, code):
    """Audit ./driftbench, with `build` ending just before the figures are written."""
    measure = audit.audit
    monkeypatch.setattr(audit, "audit", lambda *given, **options: (measure(*given, **options), build())[0])
    toy_dataset(Path("driftbench"))
    return cli("audit", "--output_path", "out", code=code)


def test_an_audit_does_not_undo_a_rebuild(cli, monkeypatch):
    def rebuild():
        write(toy_rows(2), About(name="new", source="pairs"), Path("driftbench"), overwrite=True)

    assert "rebuilt during the audit" in audit_beside(cli, monkeypatch, rebuild, 1).err
    assert Dataset().manifest.name == "new"
    assert Dataset().manifest.audit is None
    assert len(list(Dataset().rows())) == 16
    assert Path("out/results.json").exists()


def test_an_audit_and_added_poison_both_stay_whichever_ends_first(cli, monkeypatch):
    before = Dataset(toy_dataset(Path("first")))
    cli("audit", "--dataset", "first")
    add_poison(before)
    audit_beside(cli, monkeypatch, lambda: add_poison(Dataset()), 0)
    assert Dataset().manifest == Dataset("first").manifest
    assert "OI_OT" in Dataset().manifest.audit
    assert {tuple(row.poison) for row in Dataset().rows()} == {("new",)}


def test_an_audit_does_not_write_while_a_build_does(cli, monkeypatch):
    monkeypatch.setattr(writer, "_LOCK_SECONDS", 0)
    lock = FileLock("driftbench/.build.lock")
    assert "Another build" in audit_beside(cli, monkeypatch, lock.acquire, 1).err
    assert Dataset().manifest.audit is None
