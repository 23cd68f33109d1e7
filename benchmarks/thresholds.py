"""Measure the thresholds of local image search and of mining: python benchmarks/thresholds.py PAIRS_FILE

The file holds the VERITE twins. Thresholds are chosen on one half of the articles and reported on the other.
same_event.tsv gives 40 of the articles a second, model-written caption of the same event.
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from driftbench_builder.generate.images import stand_in
from driftbench_builder.generate.recipe import Recipe
from driftbench_builder.sources.mining import mine
from driftbench_builder.sources.pairs import read_pairs
from driftbench_core import images
from driftbench_core.calls.cache import Cache
from driftbench_core.files import digest
from driftbench_core.models.local.embedding import Pixels, SentenceEncoder, open_embedder

HALVES = ("choosing", "reporting")


def half_of(seed):
    return HALVES[int(digest("half", seed.row.article_id), 16) % 2]


def copies_of(seed):
    photo = images.decode(seed.read_image())
    smaller = photo.resize((photo.width // 2, photo.height // 2))
    return images.encode(smaller), images.encode(stand_in.vary(photo, 0))


def image_search(seeds, cache):
    """Each real photo is searched among the real photos of all other articles; its copies, against itself."""
    real = [seed for seed in seeds if seed.row.label == "real"]
    resized, varied = zip(*map(copies_of, real), strict=True)
    for name, thresholds in [(Recipe().embedder, (0, 0.75, 0.8, 0.85, 0.9)), ("pixels", (0, 0.8, 0.85, 0.9, 0.95))]:
        embedder = open_embedder(name, cache)
        photos = embedder.images(seed.read_image() for seed in real)
        cosines = {
            "finds another story": (photos @ photos.T - 2 * np.eye(len(real))).max(axis=1),
            "resized copy found": (embedder.images(resized) * photos).sum(axis=1),
            "mirrored crop found": (embedder.images(varied) * photos).sum(axis=1),
        }
        for half in HALVES:
            chosen = np.array([half_of(seed) == half for seed in real])
            for threshold in thresholds:
                counts = {key: int((values[chosen] >= threshold).sum()) for key, values in cosines.items()}
                print(name, half, f"{chosen.sum()} photos, threshold {threshold}:", counts)


def mining(seeds, cache):
    """A second caption gets the article's out-of-context photo, in the place of another photo of the event."""
    with Path(__file__).with_name("same_event.tsv").open() as file:
        captions = {line["article_id"]: line["caption"] for line in csv.DictReader(file, delimiter="\t")}
    real = [seed for seed in seeds if seed.row.label == "real"]
    for seed in seeds:
        if seed.row.label == "fake" and (caption := captions.get(seed.row.article_id)):
            row = replace(seed.row, category="R_OI_OT", article_id=f"{seed.row.article_id}-second", caption=caption)
            real.append(seed._replace(row=row))
    originals = {seed.row.article_id: seed for seed in seeds}
    event_of = {seed.row.image_id: seed.row.article_id.removesuffix("-second") for seed in real}
    embedder, sentences = open_embedder(Recipe().embedder, cache), SentenceEncoder(Recipe().caption_embedder, cache)
    for threshold in (2, 0.6, 0.55, 0.5, 0.45, 0.4):
        twins = list(filter(None, mine(real, embedder, Pixels(cache), sentences, threshold).values()))
        fit = embedder.texts(twin.row.caption for twin in twins) * embedder.images(twin.read_image() for twin in twins)
        print(f"threshold {threshold}: {len(twins)} of {len(real)} paired, mean fit {fit.sum(axis=1).mean():.3f}")
        for half in HALVES:
            events = [(twin.row.article_id.removesuffix("-second"), event_of[twin.row.image_id]) for twin in twins]
            at_risk = [(own, other) for own, other in events if own in captions and half_of(originals[own]) == half]
            wrong = [own for own, other in at_risk if own == other]
            print(f"  {half}: {len(wrong)} of {len(at_risk)} captions got a photo of their own event")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    pairs, shared_cache = read_pairs(parser.parse_args().pairs), Cache()
    mining(pairs, shared_cache)
    image_search(pairs, shared_cache)
