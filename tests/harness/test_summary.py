import re
import time
from pathlib import Path

import pytest

from driftbench_core import progress
from helpers import any_stage, gullible, picture, twin_dataset
from servers import error, verdict


def fits(printed):
    lines = (printed.out + printed.err).splitlines()
    return len(lines) <= 30 and max(map(len, lines)) <= 100


def test_the_summary_leads_with_the_headline_in_words(cli, chat, toy):
    chat.script = gullible
    words = ["eval", "--model", "m", "--base-url", chat.url, "--dataset", toy, "--price", "input=100,output=100"]
    printed = cli(*words)
    lines = printed.out.splitlines()
    assert fits(printed)
    assert lines[1].startswith("Drift score: 75.0% [")
    assert re.search(r"Redrawn image, original caption \(DI_OT\) +100.0 \[", printed.out)
    assert re.search(r"DI_OT with 1 planted in the evidence +0.0 \[.*\] +-100.0 \[", printed.out)
    assert "Cost: $0.05." in lines
    assert "Macro F1" not in printed.out
    assert "Macro F1" in cli(*words, "--tables").out
    cli(*lines[-1].removeprefix("Next: driftbench ").split())


@pytest.mark.parametrize("label", ["real", "fake"])
def test_a_constant_answer_is_called_one(cli, chat, toy, label):
    chat.script = lambda call: verdict(label)
    printed = cli("eval", "--model", "m", "--base-url", chat.url, "--dataset", toy).out
    assert f"nearly all {label} posts" in printed


def test_everything_at_once_still_fits(cli, chat):
    def script(call):
        if call.number % 50 == 7:
            return error(400, f"Bad row {call.number}. " + "A long story. " * 40)
        return "Who knows?" if call.number % 9 == 0 else any_stage(call)

    chat.script = script
    words = ["eval", "--model", "m", "--name", "A long name " * 30, "--dataset", twin_dataset(Path("d"), 4)]
    words += ["--tasks", "detection,contamination,robustness,judge,attribution", "--dose", "0,1", "--limit", 3]
    words += ["--attacks", "standard,flood,retrieved,adaptive,wear", "--judge", "j", "--attacker", "a"]
    words += [word for flag in ("", "judge-", "attacker-") for word in (f"--{flag}base-url", chat.url)]
    printed = cli(*words, code=1)
    assert fits(printed), printed.out
    assert all(part in printed.out for part in ("Robust accuracy", "gave no label", "which --tables shows", "Next: "))
    assert "INCOMPLETE" in printed.err


def test_progress_in_a_pipe_is_a_few_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0.002)
    for _ in progress.progress("Work", 200, "rows", range(200)):
        time.sleep(0.001)
    lines = capsys.readouterr().err.split("\n")[:-1]
    assert 3 < len(lines) < 25
    assert all(re.fullmatch(r"Work: \d+ of 200 rows, [\d:]+ to go", line) for line in lines)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--detector_args", "evidense=both"], "evidense: no such name"),
        (["--detector_args", "evidence=all"], "evidence: must be 'image', 'text', 'both' or 'none'"),
        (
            ["--detector", "similarity", "--detector_args", "also_trains_on=3"],
            "also_trains_on: must be text, or must be a list",
        ),
        (["--price", "input=1"], "output: missing"),
    ],
)
def test_a_bad_value_is_explained_in_plain_words(cli, chat, toy, flags, message):
    assert message in cli("eval", "--model", "m", "--base-url", chat.url, "--dataset", toy, *flags, code=1).err


def test_a_fault_that_many_rows_share_is_said_a_few_times(cli):
    Path("b.jpg").write_bytes(picture())
    Path("p.csv").write_text(
        "caption,image,label\n" + "".join(f"A{n},{n}.jpg,real\n" for n in range(40)) + "B,b.jpg,x\n"
    )
    lines = cli("build", "pairs", "p.csv", code=1).err.splitlines()
    assert len(lines) == 6
    assert "41 bad rows" in lines[0]
    assert lines[4].strip() == "and 37 more"
