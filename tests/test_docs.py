import inspect
import re
import shlex
import shutil
from operator import attrgetter
from pathlib import Path

import yaml

import driftbench_harness
from driftbench_core import __version__
from driftbench_harness import Run
from driftbench_harness.contracts.sample import Facts
from driftbench_harness.options import EvalOptions, options_of
from helpers import ROOT, real_weights, samples_of


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


@real_weights
def test_the_demo_and_then_the_tutorial(cli):
    demo = cli("demo")
    lines = (demo.err + demo.out).splitlines()
    assert len(demo.out.splitlines()) <= 24, lines
    assert max(map(len, demo.out.splitlines())) <= 100, lines
    assert all(Path(line.split()[-1]).is_file() for line in lines if line.endswith(".html"))

    shutil.rmtree("driftbench-sample")  # the tutorial must not need the demo
    for language, text in blocks("tutorial.md"):
        if language == "sh":
            for command in text.replace("\\\n", "").splitlines():
                cli(*shlex.split(command)[1:])
        elif text.startswith("# "):
            Path(text.split()[1]).write_text(text)
        else:
            exec(text, {})
    plain, defended = Run.load("runs/plain"), Run.load("runs/standard")
    assert plain.figure("robustness", "original", "accuracy").value > 0.8 > plain.robust_figure.value
    assert defended.robust_figure.value > plain.robust_figure.value
    assert re.search(rf"similarity .*\] +{100 * plain.robust_figure.value:.1f} \[", demo.out)
    assert re.search(r"Certified.*corroborated.*with no evidence", demo.out, re.S)
    assert defended.certified_figure.value <= defended.robust_figure.value
    assert Path("comparison/comparison.csv").read_text() == Path("runs/study/comparison.csv").read_text()
    assert "with standard defence" in Path("leaderboard/leaderboard.md").read_text()


def test_the_signatures_are_the_real_ones():
    listed = [line for language, text in blocks("python.md") if language == "text" for line in text.splitlines()]
    for name, stated in (re.match(r"([\w.]+)(\(.*\))", line).groups() for line in listed if line):
        parameters = inspect.signature(attrgetter(name)(driftbench_harness)).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
        assert re.fullmatch(re.escape(stated).replace(r"\.\.\.", ".*"), str(inspect.Signature(bare))), name
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in options_of(EvalOptions) if f"`{name}`" not in page] == []
    assert [name for name in driftbench_harness.__all__ if name not in page] == []


def test_every_field_of_a_sample_is_described(run):
    finished, page = run(limit=1), (ROOT / "docs/results.md").read_text()
    sample = samples_of(finished.folder)[0]
    names = [*sample, *sample["replies"][0], *Facts.__annotations__, *finished.to_pandas().columns]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_citation_names_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__
