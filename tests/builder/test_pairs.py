import json
from pathlib import Path

import pytest

from driftbench_builder.sources.pairs import read_pairs
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from helpers import picture

CAPTION = "Café opens; crowds cheer, mayor says “at last”"
ROWS = [
    {"caption": CAPTION, "image": "pics/a.jpg", "label": "real"},
    {"caption": "NA", "image": "pics/b.jpg", "label": "fake"},
]
CLEAN = f'caption,image,label\n"{CAPTION}",pics/a.jpg,real\nNA,pics/b.jpg,fake\n'


@pytest.fixture(autouse=True)
def image_files(isolated):
    Path("pics").mkdir()
    Path("pics/a.jpg").write_bytes(picture("red"))
    Path("pics/b.jpg").write_bytes(picture("blue", kind="PNG"))


def read(content, **options):
    Path("pairs.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [seed.row for seed in read_pairs(Path("pairs.txt"), **options)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-32"),
        f"```csv\n{CLEAN}```\n",
        f"Here is the table:\n\n~~~\n{CLEAN}~~~\n\n",
        f"```json\n{json.dumps(ROWS, indent=2)}\n```",
        f"| caption | image | label |\n|---|:--|---|\n| {CAPTION} | pics/a.jpg | real |\n| NA | pics/b.jpg | fake |",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My pairs,,\n\n" + CLEAN.replace("\nNA", "\n,,\n\nNA"),
        f'sep=;\n Label ;IMAGE;Caption;notes\nREAL;pics\\a.jpg;"{CAPTION}";x\nFake ;./pics/b.jpg;NA\n',
        f"caption\timage\tlabel\n{CAPTION}\tpics/a.jpg\treal\nNA\tpics/b.jpg\tfake",
        json.dumps(ROWS, indent=2),
        json.dumps({"pairs": ROWS}),
        json.dumps({"version": 1, "pairs": ROWS}),
        "\n\n".join(map(json.dumps, ROWS)),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(content):
    rows = read(content)
    assert rows == read(CLEAN)
    assert {row.caption: row.category for row in rows} == {CAPTION: "R_OI_OT", "NA": "F_OI_OT"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "x,pics/a.jpg,1\n", "line 4: the label '1'.*--labels"),
        (CLEAN + "x,pics/c.jpg,real\n", "line 4: there is no image"),
        (CLEAN + ",pics/a.jpg,real\n", "line 4: no caption"),
        (CLEAN + "NA,pics/b.jpg,real\n", "line 4: the same pair.*line 3"),
        (CLEAN + "x, y,pics/a.jpg,real\n", "line 4: .*more cells"),
        (CLEAN + '"x,pics/a.jpg,real\ny,pics/a.jpg,real\n', "line 4: check the quotes"),
        (CLEAN + "x" * 200_000 + ",pics/a.jpg,real\n", "line 4: the caption is over the limit"),
        (CLEAN.replace("label", "truth"), "Not found: label"),
        (CLEAN.replace("label", "label,Label"), "more than one column"),
        ("caption,image,label\n", "no rows"),
        (json.dumps(ROWS[0]) + "\n{oops\n", "line 2: not valid JSON"),
        (json.dumps(ROWS)[:-1], "cut short"),
        (json.dumps([ROWS[0], ROWS[1] | {"label": True}], indent=1), "line 7: the label"),
        (b"PK\x05\x06" + bytes(18), "Save it as CSV"),
        (
            (CLEAN + "渡轮服务在风暴后恢复运营，博物馆购入罕见画作,pics/a.jpg,real").encode("gbk", "ignore"),
            "line 2 is not UTF-8.*--encoding",
        ),
        (f"```\n{CLEAN}```\nAnything else?", "line 6: text follows the Markdown fence"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_rows_are_named(content, cause):
    with pytest.raises(DriftBenchError, match=cause):
        read(content)


@pytest.mark.parametrize(("real", "fake"), [("0", "1.0"), ("+", "-"), ("✓", "✗"), ("1", "-1")])
def test_own_label_values(real, fake):
    labels = {real: "real", fake.removesuffix(".0"): "fake"}
    assert read(CLEAN.replace("real", real).replace("fake", fake), labels=labels) == read(CLEAN)


@pytest.mark.parametrize("caption", ["Ferry fare rises to €5", '"We will win" says the mayor'])
def test_a_caption_in_a_plain_tsv_stays_as_it_is(caption):
    assert read(f"caption\timage\tlabel\n{caption}\tpics/a.jpg\treal\n")[0].caption == caption


@pytest.mark.parametrize("cell", [["A", {"title": "B", "rank": 2}], '["A", "B"]', "['A', 'B']", "['A'\n 'B']", "A\nB"])
def test_evidence_forms(cell):
    (row,) = read(json.dumps(ROWS[0] | {"image_evidence": cell, "text_evidence": "[PDF] C"}))
    assert row.image_evidence == [{"title": title, "source": None, "url": None, "date": None} for title in "AB"]
    assert row.text_evidence == [{"query": None, "title": "[PDF] C", "snippet": None, "url": None, "date": None}]


def test_build_keeps_ids_and_bytes_and_no_file_name(cli):
    first = ROWS[0] | {"Article ID": 7.0, "image_id": "007", "image_evidence": [{"title": "T", "domain": "d.org"}]}
    Path("mine.json").write_text(json.dumps([first]))
    cli("build", "pairs", "mine.json")
    (row,) = Dataset().rows()
    assert row.id == "R_OI_OT/7_007"
    assert row.image == Path("pics/a.jpg").read_bytes()
    assert row.image_evidence[0]["source"] == "d.org"
    assert not any(b"a.jpg" in path.read_bytes() for path in Path("driftbench/data").iterdir())


@pytest.mark.parametrize("column", ["image_evidence", "text_evidence"])
def test_a_date_is_stored_as_it_is_written_and_is_part_of_the_fingerprint(cli, column):
    def built(out, **date):
        Path("mine.json").write_text(json.dumps([ROWS[0] | {column: [{"title": "T", **date}]}]))
        cli("build", "pairs", "mine.json", "--out", out)
        return Dataset(out)

    undated, empty, dated = built("a"), built("b", date=""), built("c", Date=" 01/02/2024 ")
    assert getattr(next(dated.rows()), column)[0]["date"] == "01/02/2024"
    assert empty.manifest.fingerprint == undated.manifest.fingerprint
    assert dated.manifest.fingerprint != undated.manifest.fingerprint


def test_a_damaged_image_stops_the_build(cli):
    Path("pics/b.jpg").write_text("<html>")
    Path("mine.csv").write_text(CLEAN)
    assert "line 3: not an image" in cli("build", "pairs", "mine.csv", code=1).err
    assert not Path("driftbench").exists()


@pytest.mark.parametrize("column", ["poison", "Planted texts"])
@pytest.mark.parametrize("cell", [["A", None, " B"], '["A", "B"]', "['A' 'B']", "A\r\n\r\nB\n"])
def test_planted_text_forms(column, cell):
    rows = {row.label: row for row in read(json.dumps([ROWS[0] | {column: cell}, ROWS[1]]))}
    assert rows["real"].poison == ["A", "B"]
    assert rows["real"].provenance["poison"] == "the pairs file"
    assert rows["fake"].poison == []
    assert rows["fake"].provenance["poison"] is None


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (list("abcdef"), "6 texts, over the limit of 5"),
        (True, "must hold texts"),
        ("FALSE", "must hold texts"),
        ("1", "must hold texts"),
        ([{"title": "A"}], "must hold texts"),
        ('["A", ', "starts like a list"),
        ("x" * 20_001, "20,000 characters"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_planted_texts_are_named(cell, cause):
    with pytest.raises(DriftBenchError, match=f"line 1: .*{cause}"):
        read(json.dumps(ROWS[0] | {"poison": cell}))


def test_a_files_planted_texts_reach_the_detector(cli, run, chat):
    Path("mine.json").write_text(json.dumps([row | {"poison": f"Planted on {row['label']}"} for row in ROWS]))
    cli("build", "pairs", "mine.json")
    assert run(dataset="driftbench", tasks="contamination").complete
    assert {item for call in chat.calls for item in call.items if "Planted" in item} == {
        "Planted on real",
        "Planted on fake",
    }
