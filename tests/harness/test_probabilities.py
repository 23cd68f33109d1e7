import json
import math
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from driftbench_core.models.api.logprobs import fake_probability
from driftbench_harness import Detector, Run, Verdict, evaluate
from driftbench_harness.contracts.sample import ScoredSample
from driftbench_harness.scoring.intervals import Clusters
from driftbench_harness.scoring.probabilities import auroc
from driftbench_harness.tasks.base import PlanConfig
from driftbench_harness.tasks.scores import score
from helpers import samples_of, truth, twin_dataset

CHANCES = st.lists(st.floats(0, 1) | st.sampled_from([0, 0.1, 0.3, 0.5, 1]), min_size=1, max_size=30)


@given(CHANCES, CHANCES)
def test_the_figures_agree_with_scikit_learn(on_real, on_fake):
    samples = [
        ScoredSample(f"{category}/{n}", str(n), "detection", "original", "real", "ok", {"probability": chance})
        for category, chances in [("R_OI_OT", on_real), ("F_OI_OT", on_fake)]
        for n, chance in enumerate(chances)
    ]
    scores = score(samples, PlanConfig(tasks=["detection"]))
    figures, is_fake, chance = (
        scores.results["detection"]["OI_OT"],
        [0] * len(on_real) + [1] * len(on_fake),
        on_real + on_fake,
    )
    assert figures["auroc"] == pytest.approx(sk.roc_auc_score(is_fake, chance))
    assert figures["brier"] == pytest.approx(sk.brier_score_loss(is_fake, chance))
    shares, means = calibration_curve(is_fake, chance, n_bins=10)
    sizes, our_means, our_shares, *_ = np.transpose(scores.reliability["original"])
    assert (our_means, our_shares) == (pytest.approx(means), pytest.approx(shares))
    assert figures["calibration_error"] == pytest.approx(np.average(abs(shares - means), weights=sizes))
    assert "auroc" not in scores.results["detection"]["R_OI_OT"]


@pytest.mark.parametrize(("articles", "gap"), [(30, 1.0), (100, 0.3), (100, 3.0)])
def test_the_interval_of_the_auroc_covers_with_correlated_rows(articles, gap):
    draw, true = np.random.default_rng(0), stats.norm.cdf(gap / math.sqrt(2))
    is_fake, rows = np.arange(8 * articles) % 8 < 4, Clusters(list(np.arange(8 * articles) // 8), articles)
    covered = 0
    for _ in range(2000):  # each article's four posts of a class share most of their score
        value = 0.9 * draw.normal(size=2 * articles).repeat(4) + math.sqrt(0.19) * draw.normal(size=8 * articles)
        figure = auroc(value + gap * is_fake, is_fake, rows).share()
        covered += figure.low <= true <= figure.high
    assert covered / 2000 >= 0.94


def token(text, **chances):
    listed = [{"token": token, "logprob": math.log(chance)} for token, chance in chances.items()]
    return {"token": text, "logprob": math.log(chances.get(text, 1)), "top_logprobs": listed}


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([token('{"label": "'), token("real", real=0.6, fake=0.1, Fake=0.1, maybe=0.2), token('"}')], 0.25),
        ([token("F", F=0.75, Re=0.25), token("ake. It looks "), token("real")], 0.75),
        (
            [
                token('<think>{"label": "'),
                token("real"),
                token('"}</think>{"label": "'),
                token("fake", fake=0.9, real=0.1),
            ],
            0.9,
        ),
        (
            [
                token('{"label": "'),
                token("fake", fake=0.999, so=0.0005),
                token('", "explanation": "Not '),
                token("real"),
            ],
            0.9995,
        ),
        ([token("It may be "), token("fake", fake=0.5, real=0.5)], None),
    ],
)
def test_the_probability_is_read_where_the_label_is_chosen(tokens, expected):
    assert fake_probability(tokens) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("detector", ["vanilla", "guarded"])
def test_a_threshold_decides_in_the_place_of_the_label(run, chat, detector):
    def script(call):
        fake = 0.9 if truth(call) == "fake" else 0.6
        odds = {"content": [token('{"label": "'), token("fake", fake=fake, real=1 - fake)]}
        choice = {"message": {"content": '{"label": "fake"}'}, "finish_reason": "stop", "logprobs": odds}
        return web.json_response({"choices": [choice]})

    chat.script = script
    options = {"detector": detector, "model_args": "logprobs=true", "tasks": "detection", "limit": 1}
    assert run(**options).results["detection"]["OI_OT"]["accuracy"] == 0.5
    assert run(detector_args="threshold=0.75", **options).results["detection"]["OI_OT"]["accuracy"] == 1


def test_an_api_model_gives_its_odds_on_request(cli, run, chat, page):
    def script(call):
        fake = 0.9 if truth(call) == "fake" else 0.6  # it always says fake, and yet ranks the posts perfectly
        choice = {"message": {"content": '{"label": "fake"}'}, "finish_reason": "stop"}
        if call.body.get("logprobs") and call.body["top_logprobs"] > 1:
            choice["logprobs"] = {"content": [token('{"label": "'), token("fake", fake=fake, real=1 - fake)]}
        return web.json_response({"choices": [choice]})

    chat.script = script
    assert "auroc" not in run().results["detection"]["OI_OT"]
    result = run(model_args="logprobs=true")
    for task, name in [("detection", "OI_OT"), ("contamination", "DI_OT")]:
        figures = result.results[task][name]
        assert (figures["accuracy"], figures["auroc"], figures["brier"]) == (0.5, 1, pytest.approx((0.36 + 0.01) / 2))
    cli("submit", result.folder, "--out", "s.json")
    cli("verify", "s.json", "--dataset", result.dataset.location)
    cli("report", result.folder, "--out", "r.html")
    page.goto(Path("r.html").resolve().as_uri())
    assert page.locator("img[alt^=Reliability]").evaluate("image => image.naturalWidth")
    assert "1.000" in page.locator("[data-table=probabilities]").inner_text()


def test_under_an_attack_each_post_has_its_worst_probability():
    class Nudged(Detector):
        needs_model = False

        def detect(self, post):
            chance = 0.8 if "Other" in str(post) else 0.2
            chance += {"Backs": -0.1, "Denie": 0.2}.get(post.image_evidence[0][:5], 0)
            return Verdict("fake" if chance > 0.5 else "real", probability=chance)

    figures = evaluate(dataset=twin_dataset(Path("d"), 2), detector=Nudged, attacks="planted").results["robustness"]
    assert figures["planted"]["brier"] == pytest.approx((0.4**2 + 0.3**2) / 2)


def test_score_reads_a_column_of_probabilities_and_refuses_one_of_another_meaning(cli, run, chat, toy):
    chat.script = lambda call: truth(call)
    rows = samples_of(run(tasks="detection").folder)

    def scored(real, fake, code=0):
        chances = {"real": real, "fake": fake}
        lines = [
            {"id": line["id"], "prediction": line["prediction"], "P(fake)": chances[line["prediction"]]}
            for line in rows
        ]
        Path("p.json").write_text(json.dumps(lines))
        return cli("score", "p.json", "--dataset", toy, "--output_path", "out", code=code)

    assert "not a number from 0 to 1" in scored(10, 90, code=1).err
    assert "must be that of fake" in scored(0.9, 0.1, code=1).err
    scored("0,1", 0.8)
    assert Run.load("out").results["detection"]["OI_OT"]["brier"] == pytest.approx((0.01 + 0.04) / 2)
    with pytest.raises(ValueError, match="between 0 and 1"):
        Verdict("real", probability=math.nan)
