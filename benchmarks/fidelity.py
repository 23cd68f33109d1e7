"""Measure the fidelity checks: python benchmarks/fidelity.py RELEASE_DATASET PAIRS_DATASET

Equal meaning: paraphrases.tsv, which is model-written. Different meaning: an article's paraphrase and its
fabrication in the authors' release.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from driftbench_builder.generate.fidelity import TextCheck
from driftbench_builder.generate.images import stand_in
from driftbench_builder.generate.recipe import Recipe
from driftbench_core import images
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.models.local.embedding import open_embedder


def rejected(reasons):
    return f"{sum(1 for reason in reasons if reason)} of {len(reasons)} rejected"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("pairs")
    parser.add_argument("--model", default=Recipe().entailment_model)
    parser.add_argument("--limit", type=int)
    args = parser.parse_args()

    lines = Path(__file__).with_name("paraphrases.tsv").read_text().splitlines()
    equal = [tuple(pair) for pair in csv.reader(lines[1:], delimiter="\t")]
    captions = {(row.category, row.article_id): row.caption for row in Dataset(args.release).rows(images=False)}
    different = [
        (caption, captions["F_OI_FT", article])
        for (category, article), caption in captions.items()
        if category == "R_OI_DT" and ("F_OI_FT", article) in captions
    ][: args.limit]
    check = TextCheck(args.model, cache := Cache())
    for name, pairs in [("Equal meaning", equal), ("Different meaning", different)]:
        print(f"{name}: as paraphrases, {rejected(check.paraphrases(pairs))};", end=" ")
        print(f"as fabrications, {rejected(check.fabrications(pairs))}")

    recipe = Recipe()
    embedder = open_embedder(recipe.embedder, cache)
    photos = [row.image for row in Dataset(args.pairs).rows() if row.label == "real"]
    own = embedder.images(photos)
    varied = embedder.images(images.encode(stand_in.vary(images.decode(photo), 0)) for photo in photos)
    unrelated = (own @ own.T)[np.triu_indices(len(own), 1)]
    for name, cosines in [("Another story's photo", unrelated), ("Stand-in variation", (own * varied).sum(1))]:
        quantiles = np.quantile(cosines, [0.01, 0.5, 0.95, 0.99]).round(2)
        print(f"{name}: {rejected(list(cosines < recipe.least_image_similarity))}; quantiles 1/50/95/99% {quantiles}")


if __name__ == "__main__":
    main()
