import json
from pathlib import Path

import numpy as np

from driftbench_builder.generate import inputs
from driftbench_builder.generate.recipe import Recipe
from driftbench_builder.sources.mining import mine
from driftbench_builder.sources.pairs import read_pairs
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.models.local.embedding import Pixels, SentenceEncoder
from helpers import real_weights, write_seeds


def edit_seeds(change):
    Path("seeds.json").write_text(json.dumps([row | change(row) for row in json.loads(Path("seeds.json").read_text())]))


def titles(category, folder=None):
    return [[hit["title"] for hit in row.image_evidence] for row in Dataset(folder).rows() if row.category == category]


def test_local_image_search_finds_the_photo_or_nothing(cli, generate):
    cli(*generate)
    assert titles("R_OI_OT") == [["Page with real0.jpg"], ["Page with real1.png"], ["Page with real2.jpg"]]
    assert titles("F_FI_FT") == [[], [], []]
    Path("r.toml").write_text("least_search_similarity = 0\n")
    cli(*generate, "--recipe", "r.toml", "--out", "nearest")
    assert all(titles("F_FI_FT", "nearest"))


def test_seeds_keep_their_evidence_and_only_new_parts_are_searched(cli, generate, search):
    fact_check = {"title": "False", "url": "https://snopes.com/a"}
    edit_seeds(lambda row: {"image_evidence": [*row["image_evidence"], fact_check] if row["article_id"] else []})
    keep = [*generate, "--retriever", "vision", "--keep-evidence"]
    assert "9 searches" in cli(*keep, "--dry-run").out
    assert inputs.TWO_RETRIEVERS in cli(*keep).out
    assert titles("F_OI_OT") == titles("F_OI_FT") == [[], ["Page with fake1.png"], ["Page with fake2.jpg"]]
    assert all(titles("F_DI_OT"))
    rows = {row.category: row for row in Dataset().rows()}
    assert rows["R_DI_OT"].text_evidence[0]["title"] == "All about topic2"
    assert [rows[name].provenance["evidence"] for name in ("R_OI_OT", "R_DI_OT", "R_DI_DT")] == [
        "the pairs file",
        "Google Cloud Vision for the image, the pairs file for the caption",
        "Google Cloud Vision",
    ]


def test_a_kind_of_evidence_that_no_seed_has_is_searched_for(cli, generate, search):
    keep = [*generate, "--retriever", "vision", "--keep-evidence"]
    edit_seeds(lambda row: {"image_evidence": []})
    cli(*keep)
    assert all(titles("R_OI_OT"))
    edit_seeds(lambda row: {"text_evidence": []})
    assert "no evidence to keep" in cli(*keep, code=1).err


class Pairwise:
    """An embedder by which the first two seeds fit each other best, and the last two likewise."""

    def texts(self, captions):
        return np.eye(4)[[CAPTIONS.index(caption) ^ 1 for caption in captions]]

    def images(self, images):
        photos = [path.read_bytes() for path in sorted(Path().glob("real?.*"))]
        return np.eye(4)[[photos.index(image) for image in images]]


CAPTIONS = [
    "Flames tear through the roof of Notre-Dame in Paris.",
    "Firefighters battle the blaze at the Paris cathedral.",
    "A striker celebrates her winning goal.",
    "Farmers bring in the rice harvest.",
]


@real_weights
def test_mining_does_not_pair_two_captions_of_one_event():
    write_seeds(4, ["real"])
    edit_seeds(lambda row: {"caption": CAPTIONS[row["article_id"]]})
    cache = Cache()
    sentences = SentenceEncoder(Recipe().caption_embedder, cache)
    for threshold, is_paired in [(1, True), (Recipe().same_event_similarity, False)]:
        twins = mine(read_pairs(Path("seeds.json")), Pairwise(), Pixels(cache), sentences, threshold).values()
        shown = {twin.row.article_id: twin.image.stem for twin in twins}
        assert (shown["0"] == "real1") == is_paired
        assert (shown["1"] == "real0") == is_paired
        assert len(set(shown.values())) == 4
        assert all(twin.row.image_evidence[0]["title"] == f"Page with {twin.image.name}" for twin in twins)
