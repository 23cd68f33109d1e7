"""Pairs files as datasets are published: other column names, dead links and repeats."""

import json
from pathlib import Path

import pandas as pd
import pytest

from driftbench_core.data.dataset import Dataset
from helpers import picture

HEADER = "caption,image,label\n"
TWINS = "Ferry,a.jpg,real\nFerry,b.jpg,fake\n"


@pytest.fixture
def build(cli):
    for name, colour in [("a", "red"), ("copy", "red"), ("b", "blue")]:
        Path(f"{name}.jpg").write_bytes(picture(colour))

    def call(text, *flags, code=0):
        if text:
            Path("table").write_text(text)
        return cli("build", "pairs", "table", "--overwrite", *flags, code=code)

    return call


def posts():
    return sorted((row.caption, row.label) for row in Dataset().rows())


def reasons():
    return [row.reason for row in Dataset().manifest.dropped]


@pytest.mark.parametrize("save", ["to_csv", "to_json", "to_parquet"])
def test_named_columns_win_over_the_usual_ones(build, save):
    row = {"caption": "Other", "Post text": "Ferry", "image": "a.jpg", "class": "real", "titles": "A page"}
    getattr(pd.DataFrame([row]), save)("table")
    assert "--columns label=NAME" in build(None, code=1).err
    assert "ignored: caption" in build(None, "--columns", "caption=post_text,label=class,image_evidence=titles").err
    assert posts() == [("Ferry", "real")]
    assert next(Dataset().rows()).image_evidence[0]["title"] == "A page"


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("image_evidence=titels", "Not found: titels"),
        ("caption=text", "Not found: text"),
        ("post_text=caption", "takes one of caption, image"),
        ("article_id=label,image_id=label", "a different column"),
    ],
)
def test_a_slip_in_the_columns_stops_the_build(build, columns, cause):
    assert cause in build(HEADER + TWINS, "--columns", columns, code=1).err


@pytest.mark.parametrize("flag", ["--columns=caption", "--columns=caption=a,caption=b", "--labels=0=real,0=fake"])
def test_a_map_needs_one_value_for_each_name(build, capsys, flag):
    with pytest.raises(SystemExit):
        build(HEADER + TWINS, flag)
    assert "one value for each name" in capsys.readouterr().err


def test_a_file_with_no_label_gets_one_message(build):
    (message,) = build(json.dumps([{"caption": "a", "image": "a.jpg", "other": 1}] * 2), code=1).err.splitlines()
    assert "Not found: label" in message


def test_a_name_leaves_the_fingerprint_alone(build):
    build(HEADER + TWINS)
    fingerprint = Dataset().manifest.fingerprint
    build(None, "--name", "My\nset")
    assert Dataset().manifest.name == "My set"
    assert Dataset().manifest.fingerprint == fingerprint


@pytest.mark.parametrize("cell", ["gone.jpg", ""])
def test_a_missing_image_takes_its_twin_with_it(build, cell):
    table = f"{HEADER}{TWINS}Bridge,a.jpg,real\nBridge,{cell},fake\n"
    assert "--skip-missing-images" in build(table, code=1).err
    assert "1 of 2 articles are left out" in build(table, "--skip-missing-images").out
    assert posts() == [("Ferry", "fake"), ("Ferry", "real")]
    assert reasons() == ["its article's image on line 5 is missing"] * 2
    assert Dataset().manifest.name == "pairs:table with articles missing"


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        (HEADER + "Ferry,gone.jpg,real", "--no-images"),
        ("caption,label\nFerry,real", "--no-images"),
        (HEADER + "Ferry,gone.jpg,real\nFerry,a.jpg,fake", "would leave none"),
    ],
)
def test_skipping_cannot_leave_nothing(build, table, remedy):
    assert remedy in build(table, "--skip-missing-images", code=1).err


def test_exact_repeats_give_the_clean_files_dataset(build):
    build(HEADER + TWINS)
    fingerprint = Dataset().manifest.fingerprint
    assert "2 exact repeats" in build(HEADER + TWINS + "Ferry,copy.jpg,Real\nFerry,b.jpg,fake").out
    assert Dataset().manifest.fingerprint == fingerprint
    assert reasons() == ["line 4 repeats line 2, which is kept", "line 5 repeats line 3, which is kept"]


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (HEADER + "Ferry,a.jpg,real\nFerry,copy.jpg,fake", []),
        (HEADER + "Ferry,a.jpg,real\nFerry,a.jpg,fake", ["--no-images"]),
        ("article_id,image_id," + HEADER + "1,1,Ferry,a.jpg,real\n2,2,Ferry,copy.jpg,fake", []),
        ("caption,label\nFerry,real\nFerry,fake", ["--no-images"]),
    ],
)
def test_a_repeat_with_the_other_label_stops_the_build(build, table, flags):
    assert "line 3: the same pair as line 2, with the other label" in build(table, *flags, code=1).err


@pytest.mark.parametrize("second", ["1,Ferry,a.jpg,real,B", "1,Ferry,b.jpg,real,A"])
def test_a_repeat_with_other_content_stops_the_build(build, second):
    table = f"image_id,caption,image,label,evidence\n1,Ferry,a.jpg,real,A\n{second}"
    assert "as line 2, with other content" in build(table, code=1).err


def test_text_only_twins_may_differ_in_their_evidence_alone(build):
    build("caption,label,evidence\nFerry,real,A\nFerry,fake,B", "--no-images")
    assert posts() == [("Ferry", "fake"), ("Ferry", "real")]
