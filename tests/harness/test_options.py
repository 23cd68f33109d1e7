import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import driftbench_harness
from driftbench_harness import Attack, DriftBenchError, Run, study
from driftbench_harness.cli import main

USES_A_NEW_OPTION = """
from pathlib import Path
from driftbench_harness import dry_run
from driftbench_harness.cli import main
from driftbench_harness.run.system import System
from driftbench_harness.studies.study import dry_study

prepare = System.prepare

def spy(options, *rest):
    with open("seen", "a") as file:
        print(repr(options.new_option), file=file)
    return prepare(options, *rest)

System.prepare = spy
main(["eval", "--model", "gpt-4o-mini", "--dry-run", "--new-option", "1"])
dry_run("gpt-4o-mini", new_option="2")
Path("s.toml").write_text('models = "gpt-4o-mini"\\nnew_option = "3"')
dry_study("s.toml")
dry_run("gpt-4o-mini")
"""


def test_one_new_line_makes_a_flag_a_keyword_and_a_studys_key(toy):
    shutil.copytree(toy, "driftbench")
    copy = shutil.copytree(Path(driftbench_harness.__file__).parent, Path("driftbench_harness"))
    declarations = copy / "options/__init__.py"
    line = '    new_option: int = option(values.positive, "a new option", default=7)\n'
    declarations.write_text(declarations.read_text().replace("    log_samples:", f"{line}    log_samples:"))
    subprocess.run([sys.executable, "-c", USES_A_NEW_OPTION], check=True, env=os.environ | {"PYTHONSAFEPATH": ""})
    assert Path("seen").read_text().split() == ["1", "2", "3", "7"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "driftbench_harness", "eval", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert [name for name in ("pydantic", "numpy", "pyarrow") if name in imports] == []


def test_a_command_that_loaded_triton_exits_without_its_leak_report():
    pytest.importorskip("triton")
    script = "import triton; from driftbench_harness.cli import main; main(['verify', 'missing.json'])"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert printed.startswith("driftbench: error:")
    assert "leaked" not in printed


def test_every_way_to_give_an_attack_makes_the_same_run(cli, run, chat, toy):
    expected = run(attack=Attack(doses=(0, 1, 2), position="last"), limit=1).run_id
    assert run(dose="0,1,2", position="last", limit="1").run_id == expected
    assert run(dose=[2, 1, 0], position="last", limit=1).run_id == expected
    words = ["--dataset", toy, "--limit", 1]
    cli("eval", "--model", "scripted", "--base-url", chat.url, *words, "--dose", "0,1,2", "--position", "last")
    assert Run.load().run_id == expected
    for dose in ('"0,1,2"', "[0, 1, 2]"):
        Path("s.toml").write_text(f'models = "scripted"\nbase_url = "{chat.url}"\ndose = {dose}\nposition = "last"')
        assert study("s.toml", dataset=toy, limit=1).runs[0].run_id == expected


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("dose", "1,6", "from 0 to 5"),
        ("dose", "x", "whole numbers"),
        ("limit", "0", "1 or more"),
        ("position", "middle", "not one of first, last, random"),
        ("precision", "50", "between 0 and 50"),
        ("max_cost", "nan", "not a number of dollars"),
    ],
)
def test_a_bad_value_is_named_everywhere(capsys, run, name, value, fault):
    with pytest.raises(DriftBenchError, match=f"{name}: .*{fault}"):
        run(**{name: value})
    Path("s.toml").write_text(f'{name} = "{value}"')
    with pytest.raises(DriftBenchError, match=f"s.toml: {name}: .*{fault}"):
        study("s.toml")
    flag = "--" + name.replace("_", "-")
    with pytest.raises(SystemExit):
        main(["eval", flag, value])
    assert f"argument {flag}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"limt": 1}, "limt: no such name"),
        ({"partial_twins": True}, "partial_twins: no such name"),
        ({"defence": "standard", "defense": "outliers"}, "defence is given twice"),
        ({"attack": Attack(), "dose": 2}, "in the place of dose"),
        ({"batch_api": "perhaps"}, "batch_api: must be true or false"),
    ],
)
def test_keywords_that_cannot_be_followed_are_refused(run, keywords, message):
    with pytest.raises(DriftBenchError, match=message):
        run(**keywords)
