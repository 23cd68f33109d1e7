import csv
import random

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

from driftbench_core.data.rows import LABELS, SETTINGS, label_of
from driftbench_harness.contracts.sample import ScoredSample
from driftbench_harness.scoring.intervals import Clusters
from driftbench_harness.tasks.base import PlanConfig
from driftbench_harness.tasks.scores import score
from helpers import SHARED, flipped, needs_shared


def scored(predictions):
    """`predictions` are by row id; "failed" is no answer."""
    samples = [
        ScoredSample(
            row,
            row.partition("/")[2],
            "detection",
            "original",
            said if said in LABELS else None,
            "ok" if said in LABELS else said,
            {},
        )
        for row, said in predictions.items()
    ]
    return score(samples, PlanConfig(tasks=["detection"]))


def of(category, said):
    return {f"{category}/{number}": label for number, label in enumerate(said)}


ANSWERS = st.lists(st.sampled_from(["real", "fake", "invalid", "refused"]), min_size=1, max_size=30)


@given(ANSWERS, ANSWERS)
def test_metrics_agree_with_scikit_learn(on_real, on_fake):
    scores = scored(of("R_OI_OT", on_real) | of("F_OI_OT", on_fake))
    figures = scores.results["detection"]["OI_OT"]
    truth, said = ["real"] * len(on_real) + ["fake"] * len(on_fake), on_real + on_fake
    precision, recall, f1, _ = sk.precision_recall_fscore_support(truth, said, labels=LABELS, zero_division=0)
    expected = {"accuracy": sk.accuracy_score(truth, said), "macro_f1": f1.mean()}
    for place, label in enumerate(LABELS):
        expected |= {f"{label}_precision": precision[place], f"{label}_recall": recall[place], f"{label}_f1": f1[place]}
    assert figures == pytest.approx(expected)
    for name, (low, high) in scores.intervals["detection"]["OI_OT"].items():
        assert 0 <= low <= figures[name] <= high <= 1
        assert low < high


@given(ANSWERS, ANSWERS, st.randoms())
def test_order_changes_no_digit(originals, variants, shuffler):
    rows = [*of("R_OI_OT", originals).items(), *of("R_DI_OT", variants).items()]
    assert scored(dict(rows)) == scored(dict(shuffler.sample(rows, len(rows))))


@needs_shared
def test_the_papers_tables_follow_from_their_recalls():
    for printed in csv.DictReader((SHARED / "paper_pairs.csv").read_text().splitlines()):
        predictions = {}
        for category in SETTINGS["OI_OT"]:
            label = label_of(category)
            right = round(20 * float(printed[f"{label}_recall"]))
            predictions |= of(category, [label] * right + [flipped(label)] * (2000 - right))
        figures = scored(predictions).results["detection"]["OI_OT"]
        tolerance = 1.35 if printed["system"] == "SNIFFER" else 0.35  # its unreadable replies were dropped
        for metric in printed.keys() - {"system", "setting"}:
            assert 100 * figures[metric] == pytest.approx(float(printed[metric]), abs=tolerance), (printed, metric)


def test_drops_are_paired_and_a_failure_gives_bounds():
    scores = scored(of("R_OI_OT", ["real", "real", "failed", "fake"]) | of("R_DI_OT", ["fake", "real", "real"]))
    assert scores.results["detection"]["R_DI_OT"] == pytest.approx({"recall": 2 / 3, "recall_drop": 1 / 3})
    assert scores.bounds["detection"]["R_DI_OT"] == {"recall_drop": pytest.approx((0, 1 / 3))}
    assert scores.counts["detection"]["R_DI_OT"]["pairs"] == 3
    assert scores.results["detection"]["R_OI_OT"]["recall"] == 0.5
    assert scores.bounds["detection"]["R_OI_OT"]["recall"] == (0.5, 0.75)
    assert not scores.complete
    assert "OI_OT" not in scores.results["detection"]


def test_variance_is_the_cluster_robust_one():
    generator = np.random.default_rng(0)
    articles = np.repeat(np.arange(40), 8)
    correct = generator.random(320) < articles / 40
    fitted = sm.OLS(correct.astype(float), np.ones(320)).fit(cov_type="cluster", cov_kwds={"groups": articles})
    assert Clusters(list(articles), 40).ratio(correct).variance == pytest.approx(fitted.bse[0] ** 2)


def test_copies_of_a_row_add_no_certainty():
    once = Clusters(list(range(200)), 200).ratio([1] * 150 + [0] * 50).share()
    thrice = Clusters(list(range(200)) * 3, 200).ratio(([1] * 150 + [0] * 50) * 3).share()
    assert thrice == pytest.approx(once)
    ends = [end for method in ("agresti_coull", "normal") for end in proportion_confint(150, 200, method=method)]
    assert once[1:] == pytest.approx((min(ends), max(ends)), abs=0.001)


def test_intervals_cover_the_truth():
    draw = random.Random(0)
    truths = {"accuracy": 0.6, "macro_f1": 0.6, "accuracy_drop": 0.2}
    covered = dict.fromkeys(truths, 0)
    for _ in range(300):
        predictions = {}
        for article in range(60):
            ease = draw.choice([-0.18, 0.18])  # shared by the article's rows
            for setting, chance in [("OI_OT", 0.8), ("DI_OT", 0.6)]:
                for category in SETTINGS[setting]:
                    label = label_of(category)
                    predictions[f"{category}/{article}"] = label if draw.random() < chance + ease else flipped(label)
        intervals = scored(predictions).intervals["detection"]["DI_OT"]
        for metric, value in truths.items():
            covered[metric] += intervals[metric][0] <= value <= intervals[metric][1]
    assert all(0.92 <= hits / 300 <= 0.98 for hits in covered.values()), covered


def test_one_changed_prediction_among_twins_does_not_narrow_the_interval():
    def interval(caught):
        said = of("R_OI_OT", ["real"] * 100) | of("F_OI_OT", ["fake"] * caught + ["real"] * (100 - caught))
        return scored(said).intervals["detection"]["OI_OT"]["accuracy"]

    assert interval(0) == pytest.approx((0.4815, 0.5185), abs=1e-4)
    assert interval(1) == pytest.approx((0.4840, 0.5256), abs=1e-4)


def nearly_constant_on_twins(draw, n, rate):
    """Says real, but for a share of the fake posts. Like the next cases, it gives an interval and the truth."""
    is_real = np.tile([True, False], n)
    rows = Clusters(list(np.repeat(np.arange(n), 2)), n)
    return rows.ratio(is_real | (draw.random(2 * n) < rate)).share(), 0.5 + rate / 2


def recall(draw, n, rate):
    return Clusters(list(range(n)), n).ratio(draw.random(n) < rate).share(), rate


def unequal_articles(draw, n, rate):
    sizes = np.minimum(draw.zipf(2, n), 50)
    return Clusters(list(np.repeat(np.arange(n), sizes)), n).ratio(
        np.repeat(draw.random(n) < rate, sizes)
    ).share(), rate


def drop_of_whole_articles(draw, n, rate):
    rows = Clusters(list(np.repeat(np.arange(n), 2)), n)
    return (rows.ratio(np.ones(2 * n)) - rows.ratio(np.repeat(draw.random(n) >= rate, 2))).difference(), rate


def drop_of_nearly_constant(draw, n, rate):
    is_real = np.tile([True, False], n)
    rows = Clusters(list(np.repeat(np.arange(n), 2)), n)
    return (rows.ratio(is_real | (draw.random(2 * n) < rate)) - rows.ratio(is_real)).difference(), rate / 2


def drop_of_precision(draw, n, rate):
    """From a detector that seldom says fake, and at random, to one whose precision is 0.8."""
    is_fake = np.tile([False, True], n)
    rows = Clusters(list(np.repeat(np.arange(n), 2)), n)
    before, after = (draw.random(2 * n) < chance for chance in (rate, np.where(is_fake, 0.8, 0.2)))
    return (rows.ratio(before & is_fake, before) - rows.ratio(after & is_fake, after)).difference(), -0.3


@pytest.mark.parametrize(
    "case",
    [
        nearly_constant_on_twins,
        recall,
        unequal_articles,
        drop_of_whole_articles,
        drop_of_nearly_constant,
        drop_of_precision,
    ],
)
def test_coverage_by_simulation(case):
    """With `-s` it prints the figures of docs/measurements.md."""
    draw, coverage = np.random.default_rng(2), []
    for n in (30, 150, 1000):
        for rate in (0.001, 0.005, 0.015, 0.04, 0.1, 0.3, 0.6, 0.97):
            posts = (case(draw, n, rate) for _ in range(500))
            coverage.append(np.mean([figure.low <= truth <= figure.high for figure, truth in posts]))
    print(f"\n{case.__name__}: lowest {min(coverage):.1%}, mean {np.mean(coverage):.1%}")
    assert min(coverage) >= 0.91  # of 24 estimates, each good to about a point
    assert np.mean(coverage) >= 0.95
