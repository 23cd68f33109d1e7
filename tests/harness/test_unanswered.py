"""A post with no answer never makes a system look better."""

import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, label_of, seed_of
from driftbench_harness import Detector, Verdict, evaluate
from driftbench_harness.contracts.sample import ScoredSample
from driftbench_harness.options import PlanOptions
from driftbench_harness.run.plan import Plan
from driftbench_harness.run.precision import Precision
from driftbench_harness.scoring.metrics import SampleIndex
from driftbench_harness.scoring.paired import Numbering, accuracy
from driftbench_harness.tasks.judge_model import DIMENSIONS
from driftbench_harness.tasks.scores import measures, score
from helpers import flipped, gullible, toy_dataset, twin_dataset
from servers import error
from twin_scripts import by_pages, detector

LOWER_IS_BETTER = ("_drop", "flip_rate", "brier", "success_at", "true_item_removed", "calibration", "lost_only")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return twin_dataset(tmp_path_factory.mktemp("twins") / "twins", 3)


@pytest.fixture(scope="module")
def plans(twins):
    everything = PlanOptions("detection,contamination,robustness,judge", attacks="standard,adaptive", queries=2)
    plans = [Plan(Dataset(twins), options) for options in (everything, PlanOptions("robustness", robust_only=True))]
    return [(plan.config, list(plan.posts(images=False))) for plan in plans]


def answers(config, posts, draw, skill):
    """Random verdicts with every fact that is scored, and a judge's grades for them."""
    samples = []
    for planned in posts:
        row, condition = planned.row, planned.condition
        label = row.label if draw.random() < skill else draw.choice([*LABELS, None])
        probability = {"real": draw.uniform(0, 0.5), "fake": draw.uniform(0.5, 1), None: 0.5}[label]
        facts = {"probability": probability, "certified_against": draw.randrange(3), **planned.context.facts}
        facts |= {"plant_removed": draw.random() < 0.5, "true_item_removed": draw.random() < 0.5}
        facts |= {"queries": draw.randint(1, 2)} if condition.queries else {}
        status = "ok" if label else "invalid"
        samples.append(ScoredSample(row.id, row.article_id, condition.task, condition.name, label, status, facts))
    labelled = {sample.id: sample for sample in samples if sample.condition == "original" and sample.prediction}
    for row_id, verdict in labelled.items() if "judge" in config.tasks else ():
        facts = {"scores": {name: draw.randint(1, 5) for name in DIMENSIONS}}
        if seed_of(row_id) != row_id and seed_of(row_id) in labelled:
            facts["consistency"] = draw.randint(1, 5)
        samples.append(verdict._replace(task="judge", condition=None, facts=facts))
    return samples


def as_run(config, samples, failing):
    """The samples that a run records when these places fail. What builds on a failed verdict is not asked."""
    recorded, silent, ended = [], set(), set()
    for place, sample in enumerate(samples):
        if sample.id in ended or (sample.condition is None and sample.id in silent):
            continue
        if sample.condition is None and seed_of(sample.id) in silent:
            sample = sample._replace(facts={"scores": sample.facts["scores"]})
        if sample.condition == "adaptive" and sample.id in silent:
            sample = sample._replace(prediction=None, status="failed", facts={})
        elif place in failing:
            planned = {name: value for name, value in sample.facts.items() if name in ("degree", "queries")}
            sample = sample._replace(prediction=None, status="failed", facts=planned)
            if sample.condition == "original":
                silent.add(sample.id)
        if config.robust_only and not sample.correct:
            ended.add(sample.id)
        recorded.append(sample)
    return recorded


def compared(samples, config):
    numbering = Numbering()
    return {
        measure.name: accuracy([numbering.verdicts(part) for part in measure.parts])
        for measure in measures(SampleIndex(samples), config)
    }


@settings(max_examples=60)
@given(
    plan=st.integers(0, 1),
    seed=st.integers(0, 10**6),
    skill=st.sampled_from([0.3, 0.8, 0.97]),
    rate=st.sampled_from([0.02, 0.3, 1]),
    only_wrong=st.booleans(),
)
def test_turning_answers_into_failures_never_improves_a_figure(plans, plan, seed, skill, rate, only_wrong):
    (config, posts), draw = plans[plan], random.Random(seed)
    samples = answers(config, posts, draw, skill)
    failing = {
        place for place, sample in enumerate(samples) if draw.random() < rate and not (only_wrong and sample.correct)
    }
    full, partial = as_run(config, samples, ()), as_run(config, samples, failing)
    before, after = score(full, config), score(partial, config)

    assert after.results["robustness"]["all"]["accuracy"] <= before.results["robustness"]["all"]["accuracy"]
    if before.drift_score is not None:
        low, high = after.drift_score_bounds or [after.drift_score] * 2
        assert after.drift_score == low <= before.drift_score <= high
    for task, by_group in after.results.items():
        for name, figures in by_group.items():
            for metric in figures.keys() & before.results[task][name].keys():
                value, truth, place = figures[metric], before.results[task][name][metric], (task, name, metric)
                sign = -1 if any(part in metric for part in LOWER_IS_BETTER) else 1
                assert sign * value <= sign * truth + 1e-9, place
                low, high = after.bounds.get(task, {}).get(name, {}).get(metric, (value, value))
                assert low - 1e-9 <= truth <= high + 1e-9, place
                assert after.intervals[task][name][metric][0] <= low <= high <= after.intervals[task][name][metric][1]
    truths = compared(full, config)
    for name, figure in compared(partial, config).items():
        assert figure.value <= truths[name].value <= figure.high, name


def test_a_detector_that_raises_under_attack_gains_nothing(cli, twins):
    def echoed(post):
        return any(post.caption in title for title in post.image_evidence)

    def fooled(post):
        is_wrong = post.caption[-1] == "0" or (echoed(post) and post.caption[-1] == "1")
        return flipped(by_pages(post.image_evidence)) if is_wrong else by_pages(post.image_evidence)

    def raising(post):
        return 1 / 0 if echoed(post) and post.caption[-1] != "2" else fooled(post)

    honest = evaluate(dataset=twins, detector=detector(fooled), tasks="robustness", output_path="honest")
    result = evaluate(dataset=twins, detector=detector(raising), tasks="robustness", output_path="raising")
    assert honest.robust_figure.value == result.robust_figure.value == 1 / 3
    assert result.robust_bounds == (1 / 3, 2 / 3)  # the posts that are wrong as stored stay wrong
    assert result.to_pandas().correct.mean() == honest.to_pandas().correct.mean()
    cli("submit", "raising", "--out", "submissions/s.json")
    assert "Robust accuracy: 33.3% to 66.7% [" in cli("verify", "submissions/s.json", "--dataset", twins).out
    assert "The robust accuracy is 33.3% to 66.7%" in Path("submissions/s.card.md").read_text()


def test_failures_do_not_make_a_run_look_precise():
    config = Plan(Dataset(toy_dataset(Path("d"), 1)), PlanOptions("detection")).config

    def samples(answered):
        for number in range(200):
            for row_id in (f"R_OI_OT/{number}", f"F_OI_OT/{number}"):
                verdict = (label_of(row_id), "ok") if number < answered else (None, "failed")
                yield ScoredSample(row_id, str(number), "detection", "original", *verdict, {})

    assert Precision(5, list(samples(200)), config).is_reached(200)
    assert not Precision(5, list(samples(150)), config).is_reached(200)
    assert not Precision(5, list(samples(0)), config).is_reached(200)


def test_a_servers_errors_give_bounds(run, chat):
    chat.script = lambda call: error(400, "no") if "planted" in call.text else gullible(call)
    result = run()
    assert result.drift_score == 0.75
    assert result.drift_score_bounds == (0.75, 1)
    assert result.results["contamination"]["DI_OT"]["flip_rate"] == 1


def test_a_constant_answer_gets_half_at_every_degree_of_drift(toy):
    class AlwaysFake(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict("fake")

    results = evaluate(dataset=toy, detector=AlwaysFake, tasks="detection")
    degrees = {name: figures for name, figures in results.results["detection"].items() if name.startswith("degree")}
    assert {figures["accuracy"] for figures in degrees.values()} == {0.5}
    ids = ["R_DI_OT/1", "R_OI_DT/1", "R_DI_DT/1", "F_DI_OT/1"]
    uneven = [ScoredSample(row_id, "1", "detection", "original", "fake", "ok", {"degree": 2}) for row_id in ids]
    assert score(uneven, results.settings).results["detection"]["degree_2"]["accuracy"] == 0.5
    assert "accuracy" not in score(uneven[:3], results.settings).results["detection"]["degree_2"]
