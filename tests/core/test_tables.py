"""The formats, gaps and limits of every table that a user can give, seen through a pairs file."""

import json
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftbench_builder.sources.pairs import read_pairs
from driftbench_core.errors import DriftBenchError
from driftbench_core.inputs import binary_formats, records
from driftbench_core.inputs.literals import literal
from helpers import SHARED, needs_shared
from workbooks import cell, sheet, workbook

LONG_ID = 1234567890123456789
ROWS = [
    {"article_id": LONG_ID, "caption": "Café ⛴️", "label": "real", "image_evidence": [{"title": "A", "url": None}]},
    {"article_id": None, "caption": "NA", "label": "fake", "image_evidence": [None, {"title": "B", "url": "u"}]},
    {"article_id": 7, "caption": "2020-01-02", "label": "fake", "image_evidence": None},
]
HEADER = ["article_id", "caption", "label"]


def read(content=None, path="table"):
    if content is not None:
        Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {seed.row.caption: seed.row for seed in read_pairs(Path(path), no_images=True)}


def titles(row):
    return [item["title"] for item in row.image_evidence]


@pytest.mark.parametrize(
    "save",
    [
        *(
            pytest.param(lambda frame, orient=orient: frame.to_json("table", orient=orient), id=orient)
            for orient in ("columns", "index", "split", "records", "table")
        ),
        pytest.param(lambda frame: Path("table").write_text(json.dumps(frame.to_dict("list"))), id="lists"),
        pytest.param(lambda frame: frame.to_csv("table", na_rep="NA"), id="csv"),
        pytest.param(lambda frame: frame.set_axis([5, 3, 9]).to_parquet("table"), id="parquet"),
        pytest.param(lambda frame: frame.set_index("article_id").to_parquet("table"), id="parquet-index"),
    ],
)
def test_a_data_frame_gives_the_same_rows_however_it_is_saved(save):
    save(pd.DataFrame(ROWS, dtype=object))
    rows = read()
    assert rows == read(json.dumps(ROWS))
    assert (rows["Café ⛴️"].article_id, titles(rows["NA"])) == (str(LONG_ID), ["B"])


def test_parquet_floats_bytes_and_categories():
    columns = {"article_id": [12.0, float("nan")], "caption": [b"a", b"b"]}
    pq.write_table(pa.table(columns | {"label": pa.array(["real", "fake"]).dictionary_encode()}), "table")
    assert read() == read("article_id,caption,label\n12,a,real\n,b,fake")


def test_a_workbook_with_a_title_other_sheets_and_a_merged_id():
    rows = [["My pairs"], [], HEADER, [12, "a", "real"], [None, 1984, "fake"], [], ["NA", "c", "fake"]]
    sheets = {"Notes": sheet([["Read me"]]), "Old": sheet(rows[:4]), "Pairs": sheet(rows, merged="A4:A5")}
    assert read(workbook(hidden=["Old"], **sheets)) == read(
        "article_id,caption,label\n12,a,real\n12,1984,fake\n,c,fake"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (workbook(A=sheet([HEADER, [1, "a", "real"]]), B=sheet([HEADER])), "several sheets: A, B"),
        (workbook(A=sheet([[], HEADER, [1, None, "real"]])), "row 3: no caption"),
        (workbook(A=sheet([HEADER[:2]])), "Not found: label"),
        (workbook(A=sheet([HEADER, [1234567890123450, "a", "real"]])), "row 2: .*lost its last digits"),
        ("article_id,caption,label\n1.23457E+18,a,real", "line 2: .*lost its last digits"),
        (workbook(A=sheet([HEADER]))[:300], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        ('{"caption": ["a", "b"], "label": ["real"]}', "nor a data frame"),
        ('{"caption": {"0": "a", "1": "b"}, "label": {"0": "real"}}', "row 2: no label"),
        ("caption,label,evidence\na,real,\"[None, 'x'\"", "line 2: image_evidence starts like a list"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_bad_tables_name_the_cause(content, cause):
    with pytest.raises(DriftBenchError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, []) for text in ("[nan]", "[NaN]", "[None]", "[<NA>]", "[nan nan]", "[null, null]", "NA", "#N/A")),
        *((text, ["x"]) for text in ("[None, 'x']", "[nan 'x']", "['x' nan]", '[NaN, "x"]', "['x', <NA>]")),
        ("[{'title': 'x', 'url': nan} None]", ["x"]),
        ("['NA', 'a nan, None']", ["NA", "a nan, None"]),
        *((text, [text]) for text in ("[None] of these", "[NASA] A", "[Video]", "[2019]", "Nan")),
    ],
)
def test_gaps_in_evidence(text, expected):
    assert titles(read(pd.DataFrame([{"caption": "a", "label": "real", "evidence": text}]).to_csv())["a"]) == expected


@given(st.lists(st.none() | st.text() | st.sampled_from(["nan", "' None", '"NA"', "} {"])))
def test_a_printed_list_reads_back(items):
    assert literal(repr(items)) == literal(f"[{' '.join(map(repr, items))}]") == items


def test_a_gap_word_is_text_in_a_caption_or_where_the_format_has_null(capsys):
    assert read("article_id,caption,label\nNA,null,real") == read("caption,label\nnull,real")
    assert capsys.readouterr().err.splitlines()[:2] == [
        "table: the article_id 'NA' is read as an empty cell (line 2).",
        "table: the caption 'null' is read as text (line 2).",
    ]
    assert read('{"article_id": "NA", "caption": "a", "label": "real"}')["a"].article_id == "NA"


@pytest.mark.parametrize("save", ["to_csv", "to_json", "to_parquet"])
def test_ignored_columns_are_named_but_not_an_index(save, capsys):
    frame = pd.DataFrame({"Unnamed: 0": 0, "caption": "a", "label": "real", "artcle\x1b": 1, "Notes": ""}, index=["i"])
    getattr(frame, save)("table")
    read()
    assert "table: these columns are ignored: artcle, Notes. Those read are caption," in capsys.readouterr().err


def test_limits_of_text_tables(monkeypatch):
    with open("table", "wb") as file:
        file.truncate(500_000_000)
    with pytest.raises(DriftBenchError, match="limit of 400,000,000 bytes"):
        read()
    with pytest.raises(DriftBenchError, match="line 2 is over the limit"):
        read("caption,label\n" + "," * 10_000_001)
    monkeypatch.setattr(records, "MAX_TABLE_ROWS", 2)
    with pytest.raises(DriftBenchError, match="limit of 2 rows"):
        read(json.dumps(ROWS))


def test_a_small_parquet_file_that_unpacks_hugely(monkeypatch):
    monkeypatch.setattr(binary_formats, "MAX_TABLE_BYTES", 1_000_000)
    repeated = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 10_000])
    pq.write_table(pa.table({"caption": repeated, "label": repeated}), "table", store_schema=False)
    with pytest.raises(DriftBenchError, match="unpacks past the limit"):
        read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the bound on memory")
def test_a_workbook_with_a_cell_in_the_far_corner():
    corner = f'<row r="1048576">{cell("CF1048576", 1)}</row>'
    with pytest.raises(DriftBenchError, match="stray cell"):
        read(workbook(A=sheet([HEADER, [1, "a", "real"]], corner)))


def test_lists_with_gaps_and_missing_ids_as_pandas_saves_them():
    evidence = [["[Video] Low tide", float("nan")], [None, "Harbour fair"], [float("nan")]]
    frame = pd.DataFrame({"article_id": None, "caption": ["a", "b", "c"], "label": "real", "evidence": evidence})
    rows = read(frame.to_csv(na_rep="NA"))
    assert [titles(rows[caption]) for caption in "abc"] == [["[Video] Low tide"], ["Harbour fair"], []]
    assert len({row.article_id for row in rows.values()} - {"NA"}) == 3


@needs_shared
def test_files_that_pandas_saved():
    by_column, parquet, with_na = (
        read(path=SHARED / "files" / name) for name in ("by_column.json", "pairs.parquet", "na_cells.csv")
    )
    assert by_column == parquet
    assert [len(titles(row)) for row in sorted(parquet.values(), key=lambda row: row.caption)] == [3, 1, 0]
    assert all(titles(row) == titles(parquet[caption]) for caption, row in with_na.items())
    assert len({row.article_id for row in with_na.values()} - {"NA"}) == 3
    with_gaps = {caption: titles(row) for caption, row in read(path=SHARED / "files/lists_with_gaps.csv").items()}
    assert with_gaps == {
        "A ferry leaves": ["[Video] First ferry"],
        "A ferry sinks": ["Regatta day"],
        "A ferry docks": [],
    }
