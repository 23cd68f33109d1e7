"""Files and arguments that are not UTF-8, and TOML as people type it."""

import json
import os
import sys
from pathlib import Path

import pytest

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.inputs.records import read_toml
from driftbench_core.retrieval.corpus_file import read_corpus
from helpers import samples_of, start

CAPTION = "The mayor’s café says “stop”"
TABLE = f"caption,label\r\nA ferry,fake\r\n{CAPTION},real\r\n"
BUILD = ["build", "pairs", "p.csv", "--no-images"]


def captions():
    return {row.caption for row in Dataset().rows()}


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "gbk"])
def test_an_encoding_is_asked_for_and_never_guessed(cli, encoding):
    Path("p.csv").write_bytes(TABLE.encode(encoding))
    message = cli(*BUILD, code=1).err
    assert "line 3 is not UTF-8" in message
    assert "mayor’s" in next(line for line in message.splitlines() if f"--encoding {encoding}" in line)
    assert "mayor’s" in cli(*BUILD, "--encoding", encoding).err
    assert captions() == {"A ferry", CAPTION}
    assert Dataset().manifest.recipe["encoding"] == encoding.replace("_", "-")


@pytest.mark.parametrize(("saved", "given"), [("utf-8-sig", "gbk"), ("utf-16", "cp1252"), ("cp1252", "latin-1")])
def test_a_flag_that_is_a_little_wrong_gives_the_right_text(cli, saved, given):
    Path("p.csv").write_bytes(TABLE.encode(saved))
    cli(*BUILD, "--encoding", given)
    assert captions() == {"A ferry", CAPTION}


@pytest.mark.parametrize("appended", [b"", "Café,real".encode("cp1252")])
def test_utf8_is_not_read_as_another_encoding(cli, appended):
    Path("p.csv").write_bytes(TABLE.encode() + appended)
    assert "would garble" in cli(*BUILD, "--encoding", "mac_roman", code=1).err


@pytest.mark.parametrize("name", ["ansi?", "base64", ""])
def test_an_unknown_encoding_is_bad_usage(cli, capsys, name):
    with pytest.raises(SystemExit):
        cli(*BUILD, "--encoding", name)
    assert "is not an encoding" in capsys.readouterr().err


def test_seeds_and_a_corpus_take_the_flag(cli, generate):
    rows = "".join(f"{CAPTION},{label}0.jpg,{label}\n" for label in ("real", "fake"))
    Path("s.csv").write_bytes(f"text,image,label\n{rows}".encode("mac_roman"))
    Path("c.csv").write_bytes(f"title\n{CAPTION} again\n".encode("mac_roman"))
    cli(*generate, "--seeds", "s.csv", "--corpus", "c.csv", "--encoding", "mac_roman", "--columns", "caption=text")
    assert CAPTION in captions()
    assert {hit["title"] for row in Dataset().rows() for hit in row.text_evidence} == {f"{CAPTION} again"}


def test_predictions_take_the_flag(cli, toy):
    rows = "".join(f"{row_id},real,{CAPTION}\n" for row_id in Dataset(toy).articles)
    Path("p.csv").write_bytes(f"id,prediction,explanation\n{rows}".encode("gbk"))
    score = ["score", "p.csv", "--dataset", toy, "--output_path", "out"]
    assert "--encoding gbk" in cli(*score, code=1).err
    cli(*score, "--encoding", "gbk")
    assert {sample["explanation"] for sample in samples_of("out")} == {CAPTION}


@pytest.mark.parametrize("read", [read_toml, read_corpus])
def test_a_reader_with_no_flag_asks_for_utf8(read):
    Path("file").write_bytes("# café".encode("cp1252"))
    with pytest.raises(DriftBenchError, match=r"line 1 is not UTF-8 text\. Save the file as UTF-8\.$"):
        read(Path("file"))


def test_a_closing_fence_is_no_page_of_a_corpus():
    Path("c.csv").write_text("Pages:\n```\ntitle\nA ferry\n```\n")
    assert [page.title for page in read_corpus(Path("c.csv"))] == ["A ferry"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *((path, "backslash") for path in (r'"C:\Users\me"', r'".\news"', r'"a\big"', r'"data\"', r'["a", "b\test"]')),
        *((quoted, "curly") for quoted in ("“data”", "‘data’", '"data”')),
        ("\xa01", "no-break space"),
    ],
)
def test_slips_in_toml_are_named(value, cause):
    Path("s.toml").write_text(f"a = 1\nb = {value}\n", encoding="utf-8")
    with pytest.raises(DriftBenchError, match=f"line 2: .*{cause}"):
        read_toml(Path("s.toml"))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (r"'.\news'", r".\news"),
        (json.dumps('C:\\news "é"'), 'C:\\news "é"'),
        (r'"\n\n"', "\n\n"),
        (r'"""a\nb"""', "a\nb"),
        (r'"“a”" # it’s "C:\new"', "“a”"),
    ],
)
def test_toml_strings_that_are_meant(value, expected):
    Path("s.toml").write_text(f"b = {value}\n", encoding="utf-8")
    assert read_toml(Path("s.toml")) == {"b": expected}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems decode arguments as UTF-8")
def test_an_argument_that_the_locale_cannot_decode_is_refused():
    Path("p.csv").write_bytes(TABLE.encode())
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    refused = start(*BUILD, "--name", "Łódź", env=ascii_locale)
    assert "set PYTHONUTF8=1" in refused.communicate()[0]
    assert refused.returncode == 2
    start(*BUILD, "--name", "Łódź", env=ascii_locale | {"PYTHONUTF8": "1"}).communicate()
    assert Dataset().manifest.name == "Łódź"
