"""Embeddings of captions and images for the probes that read them. Where there are none, it says why."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from driftbench_core.calls.batches import Vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, DEFAULT_TEXT_EMBEDDER, DualEncoder, SentenceEncoder
from driftbench_core.progress import progress

from .traits import Traits


class Embeddings:
    """No model is opened until a probe asks."""

    def __init__(self, dataset: Dataset, open_cache: Callable[[], Cache] | None) -> None:
        self.models: dict[str, dict[str, str]] = {}  # by the part that each read
        self._failures: dict[str, str] = {}
        self._dataset = dataset
        self._open_cache = open_cache

    @property
    def notes(self) -> list[str]:
        if not self._open_cache:
            return ["The probes on embeddings were skipped (--no-embeddings)."]
        return [f"The probes on {part} embeddings were left out. {why}" for part, why in self._failures.items()]

    def captions(self, rows: Sequence[Traits]) -> Vectors | None:
        def embed() -> Vectors:
            # A batch is padded to its longest text, so like lengths go together.
            captions = sorted({row.caption for row in rows}, key=lambda caption: (len(caption), caption))
            vectors = self._sentences.texts(progress("Embedding", len(captions), "captions", captions, leave=False))
            by_caption = dict(zip(captions, vectors, strict=True))
            self.models["caption"] = self._sentences.identity
            return np.array([by_caption[row.caption] for row in rows])

        return self._attempt("caption", embed)

    def images(self, rows: Sequence[Traits]) -> Vectors | None:
        def embed() -> Vectors:
            stored = progress("Embedding", len(ids), "images", self._dataset.rows(ids), leave=False)
            order: list[str] = []

            def read() -> Iterator[bytes]:
                for row in stored:
                    order.append(row.id)
                    yield row.image or b""

            vectors = self._pictures.images(read())
            by_id = dict(zip(order, vectors, strict=True))
            self.models["image"] = self._pictures.identity
            return np.array([by_id[row.id] for row in rows])

        ids = {row.id for row in rows}
        return self._attempt("image", embed) if all(row.image for row in rows) else None

    def _attempt(self, part: str, embed: Callable[[], Vectors]) -> Vectors | None:
        """The other probes need no model, so a missing extra or download does not stop them."""
        if self._open_cache and part not in self._failures:
            try:
                return embed()
            except DriftBenchError as error:
                self._failures[part] = str(error)
        return None

    @cached_property
    def _cache(self) -> Cache:
        assert self._open_cache
        return self._open_cache()

    @cached_property
    def _sentences(self) -> SentenceEncoder:
        return SentenceEncoder(DEFAULT_TEXT_EMBEDDER, self._cache)

    @cached_property
    def _pictures(self) -> DualEncoder:
        return DualEncoder(DEFAULT_EMBEDDER, self._cache)


@contextmanager
def open_embeddings(dataset: Dataset, cache_dir: Path | None, *, wanted: bool) -> Iterator[Embeddings]:
    with ExitStack() as stack:
        yield Embeddings(dataset, (lambda: stack.enter_context(closing(Cache(cache_dir)))) if wanted else None)
