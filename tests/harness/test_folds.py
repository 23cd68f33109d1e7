from pathlib import Path

import pytest

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About
from driftbench_core.data.rows import Row
from driftbench_harness import Detector, Verdict, evaluate
from driftbench_harness.audit.audit import audit
from driftbench_harness.scoring.folds import folds

ARTICLES = 50
# The image of each article's fake post. That of its real post has the article's own number.
LAYOUTS = {
    "swapped pairs": lambda n: n ^ 1,
    "one cycle": lambda n: (n + 1) % ARTICLES,
    "a popular image": lambda n: 100 if n < 30 else 100 + n,
}


def dataset_of(fake_image, known_by="id"):
    """The title names the image, so that it tells a learner which image a post has."""
    rows = [
        Row(
            category,
            f"{n:03}",
            str(image) if known_by == "id" else f"{category[0]}{n}",
            "A story",
            None if known_by == "id" else b"image %d" % image,
            [{"title": f"photo{image}", "source": None, "url": None}],
        )
        for n in range(ARTICLES)
        for category, image in [("R_OI_OT", n), ("F_OI_OT", fake_image(n))]
    ]
    write(rows, About(name="d", source="pairs"), Path("d"))
    return Dataset("d")


@pytest.mark.parametrize("known_by", ["id", "content"])
@pytest.mark.parametrize(
    ("layout", "least_training"), [("swapped pairs", 80), ("one cycle", 78), ("a popular image", 60)]
)
def test_no_article_and_no_image_is_on_both_sides(layout, least_training, known_by):
    dataset = dataset_of(LAYOUTS[layout], known_by)
    parts = {row.id: {row.article_id, row.image_evidence[0]["title"]} for row in dataset.rows()}
    split = folds(dataset)
    assert sorted(row_id for fold in split for row_id in fold.held_out) == sorted(parts)
    for fold in split:
        held_out, training = ({part for row_id in side for part in parts[row_id]} for side in fold)
        assert held_out.isdisjoint(training)
        assert len(fold.held_out) == 20
        assert len(fold.training) >= least_training


def test_a_placeholder_image_links_nothing():
    assert [len(fold.training) for fold in folds(dataset_of(lambda n: 100))] == [80] * 5


def test_neither_a_learner_nor_the_audit_gains_from_remembering_images():
    class Memoriser(Detector):
        needs_model = False

        def fit(self, examples):
            self.seen = {post.image_evidence: label for post, label in examples}

        def detect(self, post):
            return Verdict("fake" if self.seen.get(post.image_evidence) == "real" else "real")

    dataset = dataset_of(LAYOUTS["one cycle"])
    assert evaluate(detector=Memoriser, dataset="d").results["detection"]["OI_OT"]["fake_recall"] == 0
    assert audit(dataset, embeddings=False).results["audit"]["OI_OT"]["evidence_only"] == 0.5
