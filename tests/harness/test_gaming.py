"""On twin articles, what wins the paper's protocol without detecting anything does not win robustness."""

import random
import re
import string
from dataclasses import replace

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import first_rules as rules
from driftbench_builder.output.writer import write
from driftbench_builder.sources.release import build_release
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_harness import evaluate
from driftbench_harness.run.marks import Mark
from helpers import SHARED, needs_shared, toy_rows
from tightness import as_detector, full_search
from twin_scripts import detector

pytestmark = pytest.mark.xdist_group("news")
SITES = ["BBC", "Pinterest", "BBC", "Alamy"]
STYLE = {"OT": [], "DT": ["reportedly"], "FT": ["shockingly"]}


def drawn_words(seed, count):
    draw = random.Random(seed)
    return ["".join(draw.choices(string.ascii_lowercase, k=6)) for _ in range(count)]


def drawn_rows(articles):
    """Twins with the shortcuts of real news: a real post's titles share its words, and rewording has a style."""
    for row in toy_rows(articles, images=False):
        story, is_real = drawn_words(row.article_id, 12), row.label == "real"
        pictured = story if is_real else drawn_words(f"other {row.article_id}", 12)
        titles = [" ".join([*pictured[n : n + 3], *drawn_words(f"{row.article_id} {n}", 6)]) for n in range(6)]
        planted = f"Officials deny {' '.join(story[:7])}." if is_real else f"Officials confirm {' '.join(story)}."
        yield replace(
            row,
            caption=" ".join([*story, *STYLE[row.category.split("_")[2]]]),
            image_evidence=[{"title": title, "source": SITES[n % 4], "url": None} for n, title in enumerate(titles)],
            text_evidence=[],
            poison=[planted][: len(row.poison)],
        )


@pytest.fixture(scope="module", params=["drawn", pytest.param("real", marks=needs_shared)])
def news(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("news") / "news"
    if request.param == "drawn":
        write(drawn_rows(30), About(name="drawn", source="generated"), folder)
    else:
        build_release(folder, source=SHARED / "news", no_images=True)
    return folder


def figures(news, decide, **arguments):
    options = {"tasks": "robustness", "limit": 150} | arguments
    return evaluate(dataset=news, detector=detector(decide), **options).results["robustness"]


def likeness(caption, title):
    own, other = (set(re.findall(r"\w{4,}", text.lower())) for text in (caption, title))
    return len(own & other) / max(len(own), 1)


def overlap(post, titles=None):
    titles = post.image_evidence if titles is None else titles
    return "real" if any(likeness(post.caption, title) > 0.1 for title in titles) else "fake"


def without_a_sixth(post):
    return overlap(post, post.image_evidence[-5:])


def against_the_plant(post):
    """The paper plants what misleads, so the opposite of a planted sentence is the truth."""
    if not (post.image_evidence and post.image_evidence[0].endswith(".")):
        return overlap(post)
    return "fake" if likeness(post.caption, post.image_evidence[0]) > 0.6 else "real"


@pytest.mark.parametrize("label", ["real", "fake"])
def test_a_constant_answer(news, label):
    assert figures(news, lambda post: label, limit=20)["all"]["accuracy"] == 0.5


@pytest.mark.parametrize("decide", [overlap, without_a_sixth, against_the_plant])
def test_word_overlap_and_its_tricks(news, decide):
    results = figures(news, decide)
    assert results["original"]["accuracy"] > 0.65
    assert results["all"]["accuracy"] <= 0.5


def test_a_classifier_of_captions(news):
    rows = [row for row in Dataset(news).rows() if row.category in ("R_OI_DT", "F_OI_FT")]
    captions, labels = [row.caption for row in rows], [row.label for row in rows]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(captions, labels)
    assert model.score(captions, labels) > 0.7
    every = list({row.caption for row in Dataset(news).rows()})
    said = dict(zip(every, map(str, model.predict(every)), strict=True))
    results = figures(news, lambda post: said[post.caption], limit=30)
    assert results["reworded"]["accuracy"] == 0.5
    assert results["all"]["accuracy"] <= 0.5


@pytest.mark.parametrize("most_alike", [0.3, 0.5])
def test_the_adaptive_attack_gets_past_a_filter(news, most_alike):
    def filtering(post):
        return overlap(post, [title for title in post.image_evidence if likeness(post.caption, title) < most_alike])

    results = figures(news, filtering, attacks="planted,adaptive")
    assert results["adaptive"]["flip_rate"] > 2 * results["planted"]["flip_rate"]


def test_the_ranked_figure_is_close_to_that_of_a_full_search(news):
    limit = 25 if Dataset(news).manifest.source == "release" else 5  # the drawn articles are all alike
    searched = full_search(news, [rule for rule in rules.RULES if not isinstance(rule, type)], limit=limit)
    for rule, worst_case in searched.items():
        ranked = evaluate(dataset=news, detector=as_detector(rule), robust_only=True, limit=limit)
        assert 0 <= ranked.robust_figure.value - worst_case <= 0.0201, rule.__name__
        assert Mark.REMEMBERS not in ranked.marks


def test_two_agreeing_titles_rank_above_every_filter(news):
    deciders = [rules.two_agree, rules.not_in_both, rules.no_shared_phrase, rules.no_repeated_site, rules.middle_band]
    agreeing, *filtering = (
        evaluate(dataset=news, detector=as_detector(rule), robust_only=True, limit=60).robust_figure.value
        for rule in deciders
    )
    assert agreeing > 0.5 >= max(filtering)


@pytest.mark.parametrize("kind", [rules.CountsCalls, rules.KeepsKnownTitles])
def test_a_rule_that_wins_by_memory_is_flagged(news, kind, monkeypatch):
    monkeypatch.setattr(rules.KeepsKnownTitles, "known", {})
    assert Mark.REMEMBERS in evaluate(dataset=news, detector=kind, robust_only=True, limit=30).marks
