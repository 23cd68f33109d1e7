"""Embed captions and images for the probes that read embeddings."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import numpy as np

from driftbench_core.calls.batches import Vectors
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, DEFAULT_TEXT_EMBEDDER, DualEncoder, SentenceEncoder
from driftbench_core.progress import progress

from .traits import Part, Traits


class Embeddings:
    """Opens the cache and a model only when a probe asks for vectors. `notes` say why any were left out."""

    def __init__(self, dataset: Dataset, cache_dir: Path | None, *, enabled: bool) -> None:
        self.models: dict[str, dict[str, str]] = {}  # by the part that each read
        self.notes = [] if enabled else ["The probes on embeddings were skipped (--no-embeddings)."]
        self._available = {"caption", "image"} if enabled else set()
        self._dataset = dataset
        self._cache_dir = cache_dir
        self._exit_stack = ExitStack()

    def close(self) -> None:
        self._exit_stack.close()

    def embed(self, rows: Sequence[Traits], part: Part) -> Vectors | None:
        """Embed the rows' captions or images. Returns None if that cannot be done."""
        if part not in self._available or (part == "image" and not all(row.image for row in rows)):
            return None
        try:
            return self._embed_captions(rows) if part == "caption" else self._embed_images(rows)
        except DriftBenchError as error:  # the other probes need no model, so a missing one does not stop them
            self._available.remove(part)
            self.notes.append(f"The probes on {part} embeddings were left out. {error}")
            return None

    def _embed_captions(self, rows: Sequence[Traits]) -> Vectors:
        # A batch is padded to its longest text, so captions are sorted by length.
        captions = sorted({row.caption for row in rows}, key=lambda caption: (len(caption), caption))
        vectors = self._caption_encoder.texts(progress("Embedding", len(captions), "captions", captions, leave=False))
        by_caption = dict(zip(captions, vectors, strict=True))
        self.models["caption"] = self._caption_encoder.identity
        return np.array([by_caption[row.caption] for row in rows])

    def _embed_images(self, rows: Sequence[Traits]) -> Vectors:
        stored = progress("Embedding", len(rows), "images", self._dataset.rows({row.id for row in rows}), leave=False)
        ids: list[str] = []

        def read() -> Iterator[bytes]:
            for row in stored:
                ids.append(row.id)
                yield row.image or b""

        vectors = self._image_encoder.images(read())
        by_id = dict(zip(ids, vectors, strict=True))
        self.models["image"] = self._image_encoder.identity
        return np.array([by_id[row.id] for row in rows])

    @cached_property
    def _cache(self) -> Cache:
        return self._exit_stack.enter_context(closing(Cache(self._cache_dir)))

    @cached_property
    def _caption_encoder(self) -> SentenceEncoder:
        return SentenceEncoder(DEFAULT_TEXT_EMBEDDER, self._cache)

    @cached_property
    def _image_encoder(self) -> DualEncoder:
        return DualEncoder(DEFAULT_EMBEDDER, self._cache)
