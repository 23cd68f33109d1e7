"""Read the seeds and the local corpus of a generated build."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftbench_core.calls.cache import Cache
from driftbench_core.data.manifest import About, Dropped
from driftbench_core.data.rows import CATEGORIES
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.models.local.embedding import Pixels, SentenceEncoder, open_embedder
from driftbench_core.retrieval.corpus_file import read_corpus
from driftbench_core.retrieval.local import Page
from driftbench_core.text import plural

from ..sources.mining import mine
from ..sources.newsclippings import read_newsclippings
from ..sources.pairs import read_pairs
from ..sources.seeds import Seed, load_images
from .recipe import Recipe

TWO_RETRIEVERS = (
    "Original captions and images keep the seeds' evidence, and new ones have this build's. A change in accuracy "
    "from originals to variants therefore includes the change of retriever, and evidence can tell the two apart."
)


def read_sources(
    path: Path, corpus: Path | None, recipe: Recipe, cache: Cache, *, encoding: str = "utf-8", **options: Any
) -> tuple[list[Seed], list[Page], About]:
    """Read the seeds and the pages to search. `options` are those of `read_pairs`."""
    if corpus and recipe.retriever != "local":
        raise DriftBenchError("--corpus is for --retriever local.")
    source = {"seeds": path.resolve().name, "seed_format": "NewsCLIPpings" if path.is_dir() else "pairs"}
    about = About(name=f"generated:{path.resolve().stem}", source="generated", recipe=recipe.model_dump() | source)
    if path.is_dir():
        candidates = read_newsclippings(
            path, subset=recipe.subset, split=recipe.split, seed=recipe.seed, count=recipe.count
        )
    else:
        candidates = read_pairs(path, encoding=encoding, unlabelled="real", about=about, **options)
    pages = read_corpus(corpus, encoding) if corpus else _evidence_pages(candidates)
    if recipe.retriever == "local" and not pages:
        raise DriftBenchError("The seeds hold no evidence to search. Give the local retriever a --corpus file.")

    articles = sorted({seed.row.article_id for seed in candidates}, key=lambda article: digest(recipe.seed, article))
    chosen = set(articles[: recipe.count])
    seeds = [seed for seed in candidates if seed.row.article_id in chosen]
    for _ in load_images(seeds):  # raises for a damaged image, before anything is paid for
        pass
    if recipe.count and len(chosen) < recipe.count:
        about.notes.append(f"The seeds have only {plural(len(chosen), 'article')}, not the {recipe.count:,} asked for.")
    if recipe.keep_evidence:
        if not any(seed.row.image_evidence or seed.row.text_evidence for seed in seeds):
            raise DriftBenchError("The seeds hold no evidence to keep. Leave out --keep-evidence.")
        about.notes.append(TWO_RETRIEVERS)
    if seeds and all(seed.row.label == "real" for seed in seeds):
        seeds = _with_mined(seeds, recipe, cache, about)
    return seeds, pages, about


def _with_mined(real: list[Seed], recipe: Recipe, cache: Cache, about: About) -> list[Seed]:
    embedder, sentences = open_embedder(recipe.embedder, cache), SentenceEncoder(recipe.caption_embedder, cache)
    twins = mine(real, embedder, Pixels(cache), sentences, recipe.same_event_similarity)
    about.notes.append(f"The out-of-context pairs were mined with {recipe.embedder}; no person checked them.")
    seeds = []
    for seed in real:
        if twin := twins[seed.row.id]:
            seeds += [seed, twin]
        else:
            reason = "no story of another event has a different image to pair with this caption"
            about.dropped += [Dropped(id=f"{name}/{seed.row.key}", reason=reason) for name in list(CATEGORIES)[:4]]
    return seeds


def _evidence_pages(seeds: Sequence[Seed]) -> list[Page]:
    """Turn the seeds' evidence into a corpus. A hit of an image search is filed under that image."""
    pages = [Page(hit["title"], hit["snippet"], None, hit["url"]) for seed in seeds for hit in seed.row.text_evidence]
    for seed in seeds:
        pages += [Page(hit["title"], None, hit["source"], hit["url"], seed.image) for hit in seed.row.image_evidence]
    return list(dict.fromkeys(pages))
