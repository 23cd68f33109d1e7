"""Search a local corpus: BM25 for text, image embeddings for images. No key, and the same answer every time."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calls.batches import Batcher, Vectors
from ..data.rows import ImageEvidence, TextEvidence
from ..models.local.embedding import Embedder

_MAX_HITS = 30  # before fact checks and repeats are taken out
# The cosine from which an image counts as found. With SigLIP and with thumbnails, photos of other stories lie below.
LEAST_SIMILARITY = 0.85


class Page(NamedTuple):
    title: str | None
    snippet: str | None = None
    source: str | None = None
    url: str | None = None
    image: Path | None = None


class Corpus:
    def __init__(
        self, pages: Sequence[Page], embedder: Embedder | None, least_similarity: float = LEAST_SIMILARITY
    ) -> None:
        """Index pages. The embedder is needed if any page has an image."""
        self._pages = list(dict.fromkeys(page._replace(image=None) for page in pages))
        self._pages_with_image = [page for page in pages if page.image]
        self._embedder = embedder
        self._cosines_of = Batcher(self._cosines)
        paths = [page.image for page in pages if page.image]
        self._images = {path: number for number, path in enumerate(dict.fromkeys(paths))}
        self._image_numbers = np.array([self._images[path] for path in paths])
        self._least_similarity = least_similarity

    async def search_text(self, query: str) -> list[TextEvidence]:
        if self._bm25 is None or not (words := _words([query])[0]):
            return []
        pages = (self._pages[place] for place in _best(self._bm25.get_scores(words), 0))
        return [{"query": query, "title": page.title, "snippet": page.snippet, "url": page.url} for page in pages]

    async def search_image(self, image: bytes) -> list[ImageEvidence]:
        if not self._pages_with_image or self._embedder is None:
            return []
        (cosines,) = await self._cosines_of([image])
        pages = (self._pages_with_image[place] for place in _best(cosines[self._image_numbers], self._least_similarity))
        return [{"title": page.title, "source": page.source, "url": page.url} for page in pages]

    @cached_property
    def _bm25(self) -> Any:
        import bm25s

        words = _words([f"{page.title or ''} {page.snippet or ''}" for page in self._pages])
        if not any(words):
            return None
        index = bm25s.BM25()
        index.index(words, show_progress=False)
        return index

    @cached_property
    def _vectors(self) -> NDArray[np.float64]:
        """The pages' image vectors, in float64 so that a rounded cosine does not depend on its batch."""
        assert self._embedder is not None
        return self._embedder.images(path.read_bytes() for path in self._images).astype(np.float64)

    def _cosines(self, images: list[bytes]) -> Vectors:
        assert self._embedder is not None
        return np.asarray((self._embedder.images(images) @ self._vectors.T).round(4), np.float32)


def _words(texts: list[str]) -> list[list[str]]:
    import bm25s

    return list(bm25s.tokenize(texts, return_ids=False, show_progress=False))


def _best(scores: Any, least: float) -> list[int]:
    """The places of the best scores, rounded and in stable order, so that ties fall alike on every machine."""
    places = np.flatnonzero(scores >= max(least, np.finfo(np.float32).tiny))
    rounded = scores[places].round(4)
    if len(places) > _MAX_HITS:
        kept = rounded >= np.partition(rounded, -_MAX_HITS)[-_MAX_HITS]
        places, rounded = places[kept], rounded[kept]
    return [int(place) for place in places[np.argsort(-rounded, kind="stable")[:_MAX_HITS]]]
