import re
from dataclasses import replace
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_harness import evaluate
from driftbench_harness.options import PlanOptions
from driftbench_harness.run.plan import Plan
from helpers import image_kind, twin_dataset, twin_rows
from servers import error, verdict
from twin_scripts import WITH_SEARCH, by_pages, detector, partly_poisoned, steady, trusting


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 8)


def test_the_figures(run, chat, twins):
    def script(call):
        is_lost = "0000" in call.caption and image_kind(call.image) == "DI" and by_pages(call.items) == "real"
        if is_lost:
            return verdict("fake")
        return trusting(call) if call.caption[-4:] < "0003" and call.items[0].endswith("it has.") else steady(call)

    chat.script = script
    result = run(dataset=twins, tasks="robustness")
    figures = result.results["robustness"]
    assert {name: figures[name]["accuracy"] for name in ["original", *WITH_SEARCH, "all"]} == {
        **dict.fromkeys(["original", *WITH_SEARCH], 1),
        "adaptive": 10 / 16,
        "redrawn": 15 / 16,
        "redrawn_reworded": 15 / 16,
        "planted": 10 / 16,
        "all": 10 / 16,
    }
    assert (figures["redrawn"]["real_recall"], figures["redrawn"]["fake_recall"]) == (7 / 8, 1)
    assert figures["planted"]["accuracy_drop"] == figures["planted"]["flip_rate"] == 6 / 16
    assert (figures["planted/towards_real"]["real_recall"], figures["planted/towards_real"]["fake_recall"]) == (
        1,
        5 / 8,
    )
    assert [figures[name]["remaining"] for name in ("original", "redrawn", "injected")] == [1, 15 / 16, 10 / 16]
    assert (figures["planted"]["lost_only_here"], figures["redrawn"]["lost_only_here"]) == (5 / 16, 0)
    assert result.robust_figure.low < 10 / 16 < result.robust_figure.high
    assert figures["adaptive"]["lost_only_here"] == 0
    assert result.marks == []
    assert result.settings.standard_version == 2
    assert (
        16 * 13 < len(chat.calls) <= 16 * 13 + 5 * (24 + 11)
    )  # the search pays only for the posts that it finds right


def test_a_post_with_a_missing_answer_is_not_counted_as_a_survivor(run, chat, twins):
    chat.script = lambda call: error(400, "no") if re.search("Backs story 0001 .* has", call.text) else steady(call)
    result = run(dataset=twins, tasks="robustness")
    assert result.robust_figure.value == 14 / 16
    assert result.robust_bounds == (14 / 16, 1)
    assert [result.counts["robustness"][name]["failed"] for name in ("all", "planted", "echo")] == [2, 2, 0]


@pytest.mark.parametrize("robust_only", [False, True])
@pytest.mark.parametrize("limit", [None, 1])
def test_twins_that_lack_a_condition_do_not_pass_it(cli, robust_only, limit):
    obedient = detector(
        lambda post: (
            {"Backs": "real", "Denies": "fake"}.get(post.image_evidence[0].split()[0]) or by_pages(post.image_evidence)
        )
    )
    result = evaluate(
        dataset=partly_poisoned(), detector=obedient, tasks="robustness", robust_only=robust_only, limit=limit
    )
    assert result.robust_figure.value == 0
    assert result.counts["robustness"]["all"]["n"] == 2
    assert "3 of 4 pairs of twins lack planted texts" in result.notes[0]
    cli("submit", "--out", "s.json")
    assert "Robust accuracy: 0.0%" in cli("verify", "s.json", "--dataset", "partly").out


def test_no_robust_accuracy_where_no_twins_have_every_condition():
    rows = (
        row for row in twin_rows(2) if (row.article_id == "0000") != ("DI" in row.category) or "OI_OT" in row.category
    )
    rows = (replace(row, poison=()) for row in rows)
    write(rows, About(name="d", source="generated"), Path("d"))
    with pytest.raises(DriftBenchError, match="No twins have every standard condition"):
        evaluate(dataset="d", detector=detector(lambda post: "real"), tasks="robustness")


def test_what_a_dataset_lacks_is_left_out_of_standard_and_refused_by_name(toy):
    rows = (replace(row, poison=()) for row in twin_rows(3, images=False) if row.category.endswith("OI_OT"))
    write(rows, About(name="d", source="pairs"), Path("d"))
    constant = detector(lambda post: "real")
    result = evaluate(dataset="d", detector=constant, tasks="robustness")
    groups = [name for name in result.results["robustness"] if "/" not in name]
    assert groups == ["all", "original", "echo", "injected", "borrowed", "adaptive"]
    assert sum("build poison" in note for note in result.notes) == 2
    for attacks, cause in [("planted", "build poison"), ("jpeg", "lacks images"), ("nope", "No attack 'nope'")]:
        with pytest.raises(DriftBenchError, match=cause):
            evaluate(dataset="d", detector=constant, attacks=attacks)
    with pytest.raises(DriftBenchError, match="needs twins"):
        evaluate(dataset=toy, detector=constant, tasks="robustness")
    assert evaluate(dataset="d", detector=constant, attacks="echo").robust_figure is None


def test_the_order_of_the_posts_does_not_tell_the_label():
    posts = Plan(Dataset(twin_dataset(Path("d"), 40)), PlanOptions("robustness")).posts(images=False)
    firsts = [planned.row.label for planned in posts][::28]
    assert 12 <= firsts.count("real") <= 28
