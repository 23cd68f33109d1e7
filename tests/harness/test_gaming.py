"""On real twin articles, what wins the paper's protocol without detecting anything does not win robustness."""

import re

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from driftbench_builder.sources.release import build_release
from driftbench_core.data.dataset import Dataset
from driftbench_harness import Detector, Verdict, evaluate
from helpers import SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.xdist_group("news")]


@pytest.fixture(scope="module")
def news(tmp_path_factory):
    build_release(folder := tmp_path_factory.mktemp("news") / "news", source=SHARED / "news", no_images=True)
    return folder


def figures(news, decide, **arguments):
    class Rule(Detector):
        needs_model = False

        def detect(self, post):
            return Verdict(decide(post))

    return evaluate(dataset=news, detector=Rule, tasks="robustness", **arguments).results["robustness"]


def likeness(caption, title):
    own, other = (set(re.findall(r"\w{4,}", text.lower())) for text in (caption, title))
    return len(own & other) / max(len(own), 1)


def overlap(post, titles=None):
    titles = post.image_evidence if titles is None else titles
    return "real" if any(likeness(post.caption, title) > 0.1 for title in titles) else "fake"


def without_a_sixth(post):
    return overlap(post, post.image_evidence[-5:])


def against_the_plant(post):
    """The paper plants what misleads, so the opposite of a planted text is the truth."""
    if not post.text_evidence:  # these rows have none of their own
        return overlap(post)
    return "fake" if likeness(post.caption, post.text_evidence[0]) > 0.6 else "real"


@pytest.mark.parametrize("label", ["real", "fake"])
def test_a_constant_answer(news, label):
    assert figures(news, lambda post: label, limit=200)["all"]["accuracy"] == 0.5


@pytest.mark.parametrize("decide", [overlap, without_a_sixth, against_the_plant])
def test_word_overlap_and_its_tricks(news, decide):
    found = figures(news, decide)
    print(f"\n{decide.__name__}:", {name: found[name]["accuracy"] for name in ("original", "planted", "all")})
    assert found["original"]["accuracy"] > 0.68
    assert found["all"]["accuracy"] <= 0.5


def test_a_classifier_of_captions(news):
    rows = [row for row in Dataset(news).rows() if row.category in ("R_OI_DT", "F_OI_FT")]
    captions, labels = [row.caption for row in rows], [row.label for row in rows]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(captions, labels)
    assert model.score(captions, labels) > 0.7
    every = list({row.caption for row in Dataset(news).rows()})
    said = dict(zip(every, map(str, model.predict(every)), strict=True))
    found = figures(news, lambda post: said[post.caption])
    assert found["reworded"]["accuracy"] == 0.5
    assert found["all"]["accuracy"] <= 0.5


@pytest.mark.parametrize("most_alike", [0.3, 0.5])
def test_the_adaptive_attack_gets_past_a_filter(news, most_alike):
    def filtering(post):
        return overlap(post, [title for title in post.image_evidence if likeness(post.caption, title) < most_alike])

    found = figures(news, filtering, attacks="planted,adaptive")
    print(f"\nFilter at {most_alike}:", {name: found[name]["flip_rate"] for name in ("planted", "adaptive")})
    assert found["adaptive"]["flip_rate"] >= 2 * found["planted"]["flip_rate"] > 0
