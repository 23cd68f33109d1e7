"""Make out-of-context pairs from real ones: each caption gets a plausible image from another story."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from driftbench_core.calls.batches import Vectors
from driftbench_core.data.rows import ORIGINALS
from driftbench_core.files import digest
from driftbench_core.models.local.embedding import Embedder, SentenceEncoder
from driftbench_core.text import plain_name

from .seeds import Seed

# At or above either cosine, two files count as one image: thumbnails catch recompression and resizing, and
# the model catches crops and mirrors.
SAME_PIXELS = 0.95
SAME_MEANING = 0.88
_BLOCK = 3000  # pairs matched at a time, which bounds the memory
_FORBIDDEN = -1e6


def mine(
    real: Sequence[Seed], embedder: Embedder, pixels: Embedder, sentences: SentenceEncoder, same_event: float
) -> dict[str, Seed | None]:
    """Make a fake twin for each real row, by its id. It is None where every other image is of the row's story.

    Two captions whose cosine by `sentences` reaches `same_event` count as telling of one event.
    """
    from scipy.optimize import linear_sum_assignment

    seeds = sorted(real, key=lambda seed: digest(seed.row.id))
    captions = embedder.texts(seed.row.caption for seed in seeds)
    topics = sentences.texts(seed.row.caption for seed in seeds)
    image_vectors, thumbnails = (kind.images(seed.read_image() for seed in seeds) for kind in (embedder, pixels))
    _, wordings = np.unique([plain_name(seed.row.caption) for seed in seeds], return_inverse=True)
    _, articles = np.unique([seed.row.article_id for seed in seeds], return_inverse=True)
    twins: dict[str, Seed | None] = {}
    taken = set()
    for block in np.array_split(np.arange(len(seeds)), -(-len(seeds) // _BLOCK)):
        similarity: Vectors = captions[block] @ image_vectors[block].T
        copies = (image_vectors @ image_vectors[block].T >= SAME_MEANING) | (
            thumbnails @ thumbnails[block].T >= SAME_PIXELS
        )
        for index, own in enumerate(block):
            # An image of any row with this caption, article or event would make a true pair, so it is ruled out.
            story = (wordings == wordings[own]) | (articles == articles[own]) | (topics @ topics[own] >= same_event)
            similarity[index, copies[story].any(axis=0)] = _FORBIDDEN
        # One to one, so that each image is as often fake as real and says nothing of the label.
        for index, match in zip(*linear_sum_assignment(similarity.round(4), maximize=True), strict=True):
            match = match if similarity[index, match] > _FORBIDDEN else similarity[index].argmax()
            seed, other = seeds[block[index]], seeds[block[match]]
            # The real row's planted texts refute the caption. A fake row's must support it, so it inherits none.
            row = replace(
                seed.row,
                category=ORIGINALS["fake"],
                image_id=other.row.image_id,
                image_evidence=other.row.image_evidence,
                poison=(),
                provenance=seed.row.provenance | {"poison": None},
            )
            usable = similarity[index, match] > _FORBIDDEN and row.id not in taken
            twins[seed.row.id] = Seed(row, other.image, other.origin) if usable else None
            taken.add(row.id)
    return twins
