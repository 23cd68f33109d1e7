from itertools import combinations
from pathlib import Path

import pytest
from datasets import load_dataset
from test_folds import LAYOUTS, dataset_of

from driftbench_core.data.dataset import Dataset

SPLIT = ("build", "split", "--dataset", "d", "--out", "out")


def parts(folder="out"):
    return [Dataset(Path(folder, name)) for name in ("train", "validation", "test")]


@pytest.mark.parametrize("known_by", ["id", "content"])
@pytest.mark.parametrize(("layout", "most_dropped"), [("swapped pairs", 0), ("one cycle", 6), ("a popular image", 0)])
def test_the_parts_share_nothing_and_every_row_is_accounted_for(cli, layout, most_dropped, known_by):
    source = dataset_of(LAYOUTS[layout], known_by)
    cli(*SPLIT, "--shares", "60,20,20")
    shown = [
        {key for row in part.rows() for key in (row.article_id, row.image_evidence[0]["title"])} for part in parts()
    ]
    assert all(first.isdisjoint(second) for first, second in combinations(shown, 2))
    dropped = [item for part in parts() for item in part.manifest.dropped]
    assert len(dropped) <= most_dropped
    assert all("shares an image with article" in item.reason for item in dropped)
    kept = [row_id for part in parts() for row_id in part.articles]
    assert sorted(kept + [item.id for item in dropped]) == sorted(source.articles)
    for part, size in zip(parts(), (30, 10, 10), strict=True):
        assert part.manifest.counts["R_OI_OT"] == part.manifest.counts["F_OI_OT"] == pytest.approx(size, abs=3)


def test_the_seed_decides_and_a_part_loads(cli):
    dataset_of(lambda n: 100 + n)
    for out, seed in [("out", 0), ("out", 0), ("same", 0), ("other", 1)]:
        cli(*SPLIT, "--out", out, "--seed", seed)
    assert parts()[2].articles == parts("same")[2].articles != parts("other")[2].articles
    assert [len(part.articles) for part in parts()] == [80, 10, 10]
    assert set(load_dataset("out/validation", split="test", cache_dir="hf")["id"]) == set(parts()[1].articles)


def test_parts_of_two_splits_are_never_mixed(cli):
    dataset_of(lambda n: 100 + n)
    cli(*SPLIT)
    Path("out/train").rename("moved")
    assert "holds a different dataset" in cli(*SPLIT, "--seed", 1, code=1).err
    assert "is no part of this split" in cli(*SPLIT, "--shares", "0.8,0,0.2", "--overwrite", code=1).err
    assert not Path("out/train").exists()
    cli(*SPLIT, "--seed", 1, "--overwrite")
    assert {part.manifest.recipe["subsets"][0]["seed"] for part in parts()} == {1}


def test_the_input_is_never_replaced(cli):
    dataset_of(lambda n: 100 + n)
    assert "is a file or a dataset" in cli(*SPLIT, "--out", "d", "--overwrite", code=1).err
    cli(*SPLIT)
    before = [part.manifest for part in parts()]
    assert "is the dataset that is read" in cli(*SPLIT, "--dataset", "out/test", "--overwrite", code=1).err
    assert [part.manifest for part in parts()] == before


def test_a_placeholder_is_named(cli):
    dataset_of(lambda n: 100)
    assert "counts as a placeholder" in cli(*SPLIT).out


def test_the_sample_can_be_split_though_its_images_link_all_its_articles(cli, sample):
    cli(*SPLIT, "--dataset", sample)
    images = [{row.image for row in part.rows()} for part in parts()]
    assert all(first.isdisjoint(second) for first, second in combinations(images, 2))
    assert [len(part.settings) for part in parts()] == [4] * 3


def test_too_few_articles(cli):
    source = Path(__file__).parent.parent / "stored/v1/dataset"
    assert "too few articles" in cli(*SPLIT, "--dataset", source, code=1).err
    assert not Path("out").exists()


@pytest.mark.parametrize("shares", ["80,20", "80,10,20", "a,b,c", "110,-5,-5", "nan,50,50"])
def test_bad_shares(cli, capsys, shares):
    with pytest.raises(SystemExit):
        cli(*SPLIT, "--shares", shares)
    assert "three shares that add up" in capsys.readouterr().err
