from pathlib import Path

import pytest

from driftbench_builder.sources.pairs import read_pairs
from driftbench_core.data.dataset import Dataset
from driftbench_core.files import digest
from helpers import picture
from servers import verdict
from workbooks import sheet, workbook

ROWS = [
    row
    for number in (0, 12)
    for row in [
        [f"Story {number}", f"images/true_{number}.jpg", "true"],
        [f"Twisted {number}", f"images/true_{number}.jpg", "miscaptioned"],
        [f"Story {number}", f"images/false_{number}.jpg", "out-of-context"],
    ]
]
EXPECTED = {
    f"{category}/{number}_{image}_{number}": f"VERITE, {kind}"
    for number in (0, 12)
    for category, image, kind in [
        ("R_OI_OT", "true", "true"),
        ("F_OI_OT", "true", "miscaptioned"),
        ("F_OI_OT", "false", "out-of-context"),
    ]
}


def save(rows):
    Path("images").mkdir(exist_ok=True)
    for number, (_, image, _) in enumerate(ROWS):
        Path(image).write_bytes(picture((40 * number, 0, 0)))
    lines = [f"{number},{','.join(row)}\n" for number, row in enumerate(rows)]
    Path("VERITE.csv").write_text(",caption,image_path,label\n" + "".join(lines))
    return Path("VERITE.csv")


@pytest.mark.parametrize("flags", [[], ["--no-images"], ["--labels", "true=real"]])
def test_three_rows_come_under_one_article_with_their_kind(cli, flags):
    assert not cli("build", "pairs", save(ROWS), *flags).err
    assert {row.id: row.provenance["text"] for row in Dataset().rows()} == EXPECTED
    assert sorted(Dataset().articles.values()) == ["0"] * 3 + ["12"] * 3
    assert "Papadopoulos" in Path("driftbench/README.md").read_text()


def test_excel_makes_true_a_boolean():
    expected = read_pairs(save(ROWS))
    rows = [[caption, image, label == "true" or label] for caption, image, label in ROWS]
    Path("v.xlsx").write_bytes(workbook(A=sheet([["caption", "image_path", "label"], *rows])))
    assert [seed.row for seed in read_pairs(Path("v.xlsx"))] == [seed.row for seed in expected]


@pytest.mark.parametrize("rows", [ROWS[:1], [*ROWS, ["Other", "images/true_0.jpg", "false"]]])
def test_true_is_not_guessed_among_other_labels(cli, rows):
    assert "line 2: the label 'true'" in cli("build", "pairs", save(rows), code=1).err


def test_a_mapped_file_without_miscaptioned_rows_keeps_its_ids():
    seeds = read_pairs(save([ROWS[0], ROWS[2]]), {"true": "real"})
    assert [(seed.row.article_id, seed.row.provenance["text"]) for seed in seeds] == [
        (digest("Story 0")[:16], "the pairs file")
    ] * 2


def test_it_seeds_a_generated_build_and_evaluates(cli, generate, run, chat):
    cli(*generate, "--seeds", save(ROWS), "--retriever", "none")
    assert Dataset().manifest.counts["F_FI_FT"] == 2 * Dataset().manifest.counts["R_DI_DT"] == 4
    assert [len(variant_set.rows) for variant_set in Dataset().variant_sets()] == [4] * 6
    chat.script = lambda call: verdict("fake")
    assert run(dataset="driftbench", tasks="detection").results["detection"]["OI_OT"]["accuracy"] == 2 / 3
