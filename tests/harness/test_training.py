from collections import Counter
from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.manifest import About
from driftbench_core.errors import DriftBenchError
from driftbench_harness import Detector, Verdict, evaluate
from helpers import image_kind, twin_dataset, twin_rows
from twin_scripts import by_pages


def learner(asks_for, shown):
    class Learner(Detector):
        needs_model = False
        trains_on = asks_for

        def fit(self, examples):
            shown.append(list(examples))
            self.articles = {post.caption[-4:] for post, _ in shown[-1]}

        def detect(self, post):
            return Verdict("fake" if post.caption[-4:] in self.articles else "real")

    return Learner


def test_a_learner_gets_the_variants_and_attacks_that_it_asks_for_of_other_articles_only():
    shown, dataset = [], Path("d")
    write(twin_rows(5, images=False), About(name="d", source="generated"), dataset)
    result = evaluate(
        dataset=dataset, detector=learner(("original", "variants", "standard"), shown), tasks="robustness"
    )
    assert result.results["robustness"]["all"]["real_recall"] == 1
    assert [len(examples) for examples in shown] == [4 * (8 + 2 * 12)] * 5
    assert all((label == "fake") == (by_pages(post.image_evidence) == "fake") for post, label in shown[0])


def test_training_posts_keep_their_images():
    shown = []
    evaluate(dataset=twin_dataset(Path("d"), 5), detector=learner(("redrawn", "crop"), shown), tasks="detection")
    assert Counter((image_kind(post.image), post.image_evidence[0].split()[1]) for post, _ in shown[0]) == {
        ("DI", "DI"): 8,
        ("OI", "OI"): 8,
    }


def test_fitting_on_another_dataset_leaves_out_what_the_scored_one_shares(cli):
    rows = list(twin_rows(6, images=False))
    for name, articles in {"train": "0123", "test": "345"}.items():
        write((row for row in rows if row.article_id[-1] in articles), About(name=name, source="pairs"), Path(name))
    shown = []
    result = evaluate(dataset="test", train_dataset="train", detector=learner(("original",), shown), tasks="detection")
    assert [{post.caption[-1] for post, _ in examples} for examples in shown] == [{"0", "1", "2"}]
    assert (result.settings.trained_on.name, result.notes[0][:19]) == ("train", "1 training articles")
    cli("submit", "--out", "s.json")
    assert str(Path("train").resolve()) not in Path("s.json").read_text()
    with pytest.raises(DriftBenchError, match="None is left"):
        evaluate(dataset="test", train_dataset="test", detector=learner(("original",), []))
    with pytest.raises(DriftBenchError, match="has no fit method"):
        evaluate("m", dataset="test", train_dataset="train")


def test_asking_for_attacks_without_twins_is_said(toy):
    result = evaluate(dataset=toy, detector=learner(("original", "standard"), []), tasks="detection")
    assert "no attacked posts" in result.notes[0]
