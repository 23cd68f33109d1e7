import itertools
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from driftbench_harness import Attack
from driftbench_harness.publish.compare import compare
from driftbench_harness.scoring.paired import p_value
from helpers import flipped, gullible, toy_dataset, truth
from servers import error, verdict


def enumerated(differences):
    sums = [
        abs(sum(sign * one for sign, one in zip(signs, differences, strict=True)))
        for signs in itertools.product([1, -1], repeat=len(differences))
    ]
    return sum(one >= sums[0] for one in sums) / len(sums)


@given(
    st.lists(st.lists(st.integers(-2, 2), min_size=4, max_size=4), min_size=1, max_size=8),
    st.lists(st.integers(16, 40), min_size=4, max_size=4),
)
def test_the_p_value_is_that_of_enumeration(gains, sizes):
    differences = [sum(map(Fraction, row, sizes)) for row in gains]
    assert p_value(np.array(gains), sizes) == pytest.approx(enumerated(differences))


def test_large_runs_are_quick_and_reach_small_values():
    wins = np.array([[1]] * 1400 + [[-1]] * 600)
    assert p_value(wins, [4000]) == pytest.approx(stats.binomtest(600, 2000).pvalue, rel=1e-9, abs=0)
    assert 0 < p_value(np.ones((2000, 1), int), [4000]) < 1e-300
    gains, sizes = np.random.default_rng(0).integers(-2, 3, (2000, 4)), [4000, 3989, 3907, 2111]
    start = time.process_time()
    found = p_value(gains, sizes)
    assert time.process_time() - start < 2
    differences = (gains / sizes).sum(axis=1)
    assert found == pytest.approx(2 * stats.norm.sf(abs(differences.sum()) / np.linalg.norm(differences)), abs=0.01)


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


def test_compare(cli, run, scripted):
    perfect, nearly, poor = (scripted(lambda call, count=count: article(call) < count) for count in (0, 2, 8))
    # Twenty wrong posts from two articles are two observations, not twenty.
    assert compare(perfect, nearly)[0].p_value == 0.5
    assert compare(perfect, poor)[0].p_value == 2 / 2**8
    assert compare(perfect, poor)[0].gain.value == pytest.approx(-8 / 12)
    assert "No difference is shown" in cli("compare", perfect.folder, perfect.folder).out
    assert (
        "Undecided (drift score, p = 0.500), with a gap of -16.7" in cli("compare", perfect.folder, nearly.folder).out
    )
    cli("submit", poor.folder, "--out", "poor.json")
    assert "The runs differ: B" in cli("compare", "poor.json", perfect.folder).out
    assert "different datasets" in cli("compare", perfect.folder, run().folder, code=1).err


def test_uneven_coverage(cli, scripted):
    def planted(call):
        return "planted" in call.text

    perfect = scripted()
    patchy = scripted(
        lambda call: planted(call) and article(call) < 6, lambda call: planted(call) and article(call) > 9
    )
    assert compare(perfect, patchy)[0].p_value == 2 / 2**6
    assert "Left out: 4 attacked posts that only A answered" in cli("compare", perfect.folder, patchy.folder).out


@pytest.mark.parametrize("attack", [Attack(position="last"), Attack(doses=(2,))])
def test_differing_attacks_are_compared_and_named(cli, scripted, attack):
    runs = scripted(), scripted(lambda call: gullible(call) != verdict(truth(call)), attack=attack)
    assert [(one.name, one.gain.value) for one in compare(*runs) if one.gain.value] == [
        ("Drift score", -0.25),
        ("DI_OT planted", -1),
    ]
    printed = cli("compare", runs[0].folder, runs[1].folder).out
    assert "The runs differ: A (scripted) scores higher" in printed
    assert "The attacks differ (A: dose 1, first in the image evidence; B: dose" in printed


def test_posts_with_no_counterpart_are_counted(cli, scripted):
    first, second = scripted(), scripted(lambda call: "planted" in call.text, attack=Attack(settings=("OI_OT",)))
    printed = cli("compare", first.folder, second.folder).out
    assert "No difference" not in printed
    assert "24 attacked posts that only A answered, 100.0% right" in printed
    assert "24 attacked posts that only B answered, 0.0% right" in printed
