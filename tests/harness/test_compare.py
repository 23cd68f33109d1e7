import csv
import itertools
import json
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from driftbench_harness import Attack, compare
from driftbench_harness.comparison import files
from driftbench_harness.scoring.paired import holm, p_value
from helpers import MARKUP, any_stage, flipped, gullible, toy_dataset, truth, twin_dataset
from servers import error, verdict


def enumerated(differences):
    sums = [
        abs(sum(sign * value for sign, value in zip(signs, differences, strict=True)))
        for signs in itertools.product([1, -1], repeat=len(differences))
    ]
    return sum(value >= sums[0] for value in sums) / len(sums)


@given(
    st.lists(st.lists(st.integers(-2, 2), min_size=4, max_size=4), min_size=1, max_size=8),
    st.lists(st.integers(16, 40), min_size=4, max_size=4),
)
def test_the_p_value_is_that_of_enumeration(gains, sizes):
    differences = [sum(map(Fraction, row, sizes, strict=False)) for row in gains]
    assert p_value(np.array(gains), sizes) == pytest.approx(enumerated(differences))


def test_large_runs_are_quick_and_reach_small_values():
    wins = np.array([[1]] * 1400 + [[-1]] * 600)
    assert p_value(wins, [4000]) == pytest.approx(stats.binomtest(600, 2000).pvalue, rel=1e-9, abs=0)
    assert 0 < p_value(np.full((2000, 1), 1), [4000]) < 1e-300
    gains, sizes = np.random.default_rng(0).integers(-2, 3, (2000, 4)), [4000, 3989, 3907, 2111]
    start = time.process_time()
    computed = p_value(gains, sizes)
    assert time.process_time() - start < 2
    differences = (gains / sizes).sum(axis=1)
    assert computed == pytest.approx(2 * stats.norm.sf(abs(differences.sum()) / np.linalg.norm(differences)), abs=0.01)


@pytest.fixture
def no_figure(monkeypatch):
    """For tests of what is printed: drawing the figure takes longer than all the rest."""
    monkeypatch.setattr(files, "draw", lambda *_: {})


def differences(*runs):
    return [test.difference for test in compare(*runs).tests]


def article(call):
    return int(call.caption[-4:])


@pytest.fixture
def scripted(run, chat):
    """A run on twelve articles that is wrong, or gets no answer, where it is told to."""
    dataset, seeds = toy_dataset(Path("d"), 12, poison=2), itertools.count()

    def make(wrong=lambda call: False, fails=lambda call: False, **arguments):
        chat.script = lambda call: (
            error(400, "no") if fails(call) else verdict(flipped(truth(call)) if wrong(call) else truth(call))
        )
        return run(dataset=dataset, model_args={"seed": next(seeds)}, **arguments)

    return make


def test_compare(cli, no_figure, run, scripted):
    perfect, nearly, poor = (scripted(lambda call, count=count: article(call) < count) for count in (0, 2, 8))
    # Twenty wrong posts from two articles are two observations, not twenty.
    assert differences(perfect, nearly)[0].p_value == 0.5
    assert differences(perfect, poor)[0].p_value == 2 / 2**8
    assert differences(perfect, poor)[0].gain.value == pytest.approx(-8 / 12)
    assert "No difference is shown" in cli("compare", perfect.folder, perfect.folder).out
    assert (
        "Undecided (drift score, p = 0.500), with a gap of -16.7" in cli("compare", perfect.folder, nearly.folder).out
    )
    cli("submit", poor.folder, "--out", "poor.json")
    assert "The runs differ: B" in cli("compare", "poor.json", perfect.folder).out
    assert "different datasets" in cli("compare", perfect.folder, run().folder, code=1).err


def test_uneven_coverage(cli, no_figure, scripted):
    def planted(call):
        return "planted" in call.text

    perfect = scripted()
    patchy = scripted(
        lambda call: planted(call) and article(call) < 6, lambda call: planted(call) and article(call) > 9
    )
    assert differences(perfect, patchy)[0].p_value == 2 / 2**6
    assert "A post with no answer counts as wrong" in cli("compare", perfect.folder, patchy.folder).out


def test_unanswered_posts_neither_decide_a_test_nor_make_a_run_bold(cli, scripted):
    perfect, silent = scripted(), scripted(fails=lambda call: "planted" in call.text or "FT" in call.caption)
    comparison = compare(perfect, silent)
    assert comparison.tests[0].difference.gain.value == -0.5
    assert comparison.tests[0].difference.p_value == 1
    assert comparison.leaders("Drift score") == {0}
    assert "Undecided" in cli("compare", perfect.folder, silent.folder).out


def test_a_run_on_a_few_posts_makes_no_poor_run_bold(scripted):
    good, poor = scripted(lambda call: article(call) == 5), scripted(lambda call: True)
    lucky, unlucky = scripted(limit=1), scripted(lambda call: True, limit=1)
    assert compare(good, poor, lucky, unlucky).leaders("Drift score") == {0}


def test_a_large_run_that_mostly_fails_does_not_lead_a_smaller_one(scripted):
    good, silent = (
        scripted(limit=5),
        scripted(fails=lambda call: article(call) > 8 or ("page 0" in call.items[0] and "FT" in call.caption)),
    )
    assert compare(good, silent).leaders("Drift score") == {0}


@pytest.mark.parametrize("attack", [Attack(position="last"), Attack(doses=(2,))])
def test_differing_attacks_are_compared_and_named(cli, no_figure, scripted, attack):
    runs = scripted(), scripted(lambda call: gullible(call) != verdict(truth(call)), attack=attack)
    assert [(gap.name, gap.gain.value) for gap in differences(*runs) if gap.gain.value] == [
        ("Drift score", -0.25),
        ("DI_OT planted" if attack.doses == (2,) else "DI_OT, 1 planted", -1),
    ]
    printed = cli("compare", runs[0].folder, runs[1].folder).out
    assert "The runs differ: A (scripted (seed=0)) scores higher" in printed
    assert "The attacks differ (A: dose 1, first in the image evidence; B: dose" in printed


def test_posts_with_no_counterpart_are_counted(cli, no_figure, scripted):
    first, second = scripted(), scripted(lambda call: "planted" in call.text, attack=Attack(settings=("OI_OT",)))
    printed = cli("compare", first.folder, second.folder).out
    assert "No difference" not in printed
    assert "24 attacked posts that only A was shown, 100.0% right" in printed
    assert "24 attacked posts that only B was shown, 0.0% right" in printed


@settings(max_examples=8)  # statsmodels collects garbage at every call
@given(st.lists(st.floats(1e-300, 1), min_size=5, max_size=30))
def test_holm_is_that_of_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(list(multipletests(p_values, method="holm")[1]), rel=1e-9, abs=0)


def test_any_number_of_runs_across_doses(cli, scripted):
    runs = [
        scripted(lambda call, count=count: article(call) < count, attack=Attack(doses=(1, 2)), name=f"wrong on {count}")
        for count in (0, 1, 12)
    ]
    printed = cli("compare", *(run.folder for run in runs), "--out", "out").out
    assert "Holm's correction is for 21 tests" in printed
    stored = json.loads(Path("out/comparison.json").read_text())
    assert [system["figures"]["Drift score"]["value"] for system in stored["systems"]] == [
        run.drift_score for run in runs
    ]
    figure = stored["systems"][1]["figures"]["DI_OT, 2 planted"]
    assert [figure["low"], figure["high"]] == pytest.approx(
        runs[1].intervals["contamination"]["DI_OT/dose_2"]["accuracy"]
    )
    drift = [test for test in stored["tests"] if test["measure"] == "Drift score"]
    assert [(test["p_value"], test["holm_p_value"]) for test in drift] == [
        (1, 1),
        (2**-11, 21 * 2**-11),
        (2**-10, 14 * 2**-10),
    ]
    rows = list(csv.DictReader(Path("out/comparison.csv").read_text().splitlines()))
    assert [row["Drift score"] for row in rows] == ["100.0", "91.7", "0.0"]
    assert Path("out/comparison.md").read_text().count("**91.7**") == 7
    assert "**0.0**" not in Path("out/comparison.md").read_text()
    assert Path("out/comparison.pdf").read_bytes().startswith(b"%PDF")


def test_runs_of_one_name_are_told_apart(run):
    runs = run(), run(attack=Attack(position="last")), run(cache_dir="other")
    assert compare(*runs).names == [
        "scripted (position first) #1",
        "scripted (position last)",
        "scripted (position first) #2",
    ]


def test_the_latex_table_compiles_and_fits_whatever_the_names(run, chat, pdflatex):
    chat.script = any_stage
    finished = run(dataset=twin_dataset(Path("d"), 2), tasks="detection,contamination,robustness")
    names = [MARKUP, r"\input{/none} 通义千问 é ≈ 😀 [a] 100%", "org/" + "Very-Long-Name-" * 8]
    compare(*(finished.model_copy(update={"system": f"{names[n % 3]} {n}"}) for n in range(21)), out="out")
    assert r"\toprule" in Path("out/comparison.tex").read_text()
    assert pdflatex("out/comparison.tex") <= 6
    assert pdflatex("out/comparison.tex", options="twocolumn") <= 6


def test_the_page_lists_where_two_chosen_systems_disagree(cli, no_figure, run, chat, toy, page):
    folders = []
    for number, wrong in enumerate(["no such caption", "real DT story 0001", "planted"]):
        chat.script = lambda call, wrong=wrong: verdict(
            flipped(truth(call)) if wrong in call.text else truth(call), MARKUP
        )
        folders.append(run(model_args={"seed": number}, name=f"{number} {MARKUP}").folder)
    cli("compare", *folders)
    page.goto(Path("comparison/disagreements.html").resolve().as_uri())
    assert page.locator("output").inner_text() == "Posts: 2. A is right on 2, B on 0."
    assert page.locator("article .caption").all_inner_texts() == ["real DT story 0001"] * 2
    assert page.locator(".verdict.wrong").first.inner_text() == f"Wrong: fake. {MARKUP}"
    assert page.locator("article img").count() == 2
    page.select_option("[name=a]", "2")
    assert page.locator("output").inner_text() == "Posts: 10. A is right on 2, B on 8."
    page.select_option("[name=condition]", "contamination/dose_1")
    assert page.locator("mark").count() == 16
    page.fill("[name=words]", "story 0003")
    assert page.locator("article").count() == 2
