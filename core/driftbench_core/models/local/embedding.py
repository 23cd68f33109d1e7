"""Embed images and texts as unit vectors, so that a dot product is a cosine."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ...calls.batches import Vectors, cached_vectors
from ...calls.cache import Cache
from ...errors import DriftBenchError, require
from ...images import decode, decode_for_model
from . import memory, weights

DEFAULT_EMBEDDER = "google/siglip-base-patch16-224"
DEFAULT_TEXT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Caches may hold text vectors that were mean-pooled over 128 tokens, whatever the model. sentence-transformers gives
# the same vectors for this model and precision, so its keys are unchanged. All others also name the library.
_EQUAL_TO_MEAN_POOLING = {
    "name": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "revision": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "dtype": "float32",
}


class Embedder(Protocol):
    identity: dict[str, str]

    def images(self, images: Iterable[bytes]) -> Vectors: ...

    def texts(self, texts: Iterable[str]) -> Vectors: ...


def open_embedder(name: str, cache: Cache) -> Embedder:
    return Pixels(cache) if name == "pixels" else DualEncoder(name, cache)


def unit(vectors: Any) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9), dtype=np.float32)


class Pixels:
    """Embeds an image as a 16 by 16 thumbnail. It finds copies, knows nothing of meaning, and needs no download."""

    def __init__(self, cache: Cache) -> None:
        self.identity = {"name": "pixels"}
        self._cache = cache

    def images(self, images: Iterable[bytes]) -> Vectors:
        return cached_vectors(self._cache, self.identity, images, self._embed, 16)

    def texts(self, texts: Iterable[str]) -> Vectors:
        raise DriftBenchError(f"The embedder 'pixels' cannot read text. Use a model such as {DEFAULT_EMBEDDER}.")

    def _embed(self, images: list[bytes]) -> Vectors:
        small = np.array([np.asarray(decode(data, 64).resize((16, 16)), np.float32).ravel() for data in images])
        return unit(small - small.mean(axis=1, keepdims=True))


class _Encoder:
    """A model that embeds. Its weights load only when something is not in the cache."""

    def __init__(self, name: str, cache: Cache) -> None:
        require("local", "torch", "transformers")
        self._name, self._cache = name, cache
        self._device = weights.best_device()
        self.identity = {"name": name, "revision": weights.revision_of(name), "dtype": weights.best_dtype(self._device)}

    def texts(self, texts: Iterable[str]) -> Vectors:
        return self._vectors("text", texts, self._embed_texts, 32)

    def _vectors[Item](
        self, kind: str, items: Iterable[Item], embed: Callable[[list[Item]], Vectors], size: int
    ) -> Vectors:
        with memory.explained(self._name):
            return cached_vectors(self._cache, [self.identity, kind], items, embed, size, self._name)

    def _embed_texts(self, texts: list[str]) -> Vectors:
        raise NotImplementedError


class SentenceEncoder(_Encoder):
    """A sentence-transformers model, with the pooling and the text length that its own files name."""

    def __init__(self, name: str, cache: Cache) -> None:
        require("local", "torch", "transformers", "sentence_transformers")
        super().__init__(name, cache)
        if self.identity != _EQUAL_TO_MEAN_POOLING:
            self.identity["library"] = "sentence-transformers"

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers import AutoConfig

        from .packing import pack_linear_layers

        name, revision, dtype = self.identity["name"], self.identity["revision"], self.identity["dtype"]
        if hasattr(weights.load(AutoConfig, name, revision), "vision_config"):
            raise DriftBenchError(f"{name} is an image and text model, not a sentence embedder. See docs/models.md.")
        # Offline and without this file, the library would silently use mean pooling and another text length.
        weights.check_reachable(name, revision, "modules.json")
        options: dict[str, Any] = {"device": self._device, "model_kwargs": {"dtype": dtype}}
        pack_linear_layers(model := weights.load_with(SentenceTransformer, name, revision, **options))
        return model

    def _embed_texts(self, texts: list[str]) -> Vectors:
        return unit(self._model.encode(texts, show_progress_bar=False))


class DualEncoder(_Encoder):
    """A SigLIP or CLIP model."""

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoProcessor

        name, revision = self.identity["name"], self.identity["revision"]
        model = weights.load(AutoModel, name, revision, dtype=self.identity["dtype"], device_map=self._device)
        if not hasattr(model, "get_text_features"):
            raise DriftBenchError(f"{name} is the wrong kind of embedder. See docs/models.md.")
        return model.requires_grad_(False), weights.load(AutoProcessor, name, revision)

    def images(self, images: Iterable[bytes]) -> Vectors:
        return self._vectors("image", images, self._embed_images, 8)

    def _embed_images(self, images: list[bytes]) -> Vectors:
        model, processor = self._loaded
        inputs = processor(images=list(map(decode_for_model, images)), return_tensors="pt")
        features = model.get_image_features(**inputs.to(model.device, model.dtype))
        return unit(features.pooler_output.float().cpu().numpy())

    def _embed_texts(self, texts: list[str]) -> Vectors:
        model, processor = self._loaded
        # SigLIP was trained on texts padded to full length, and reads the last position.
        length = model.config.text_config.max_position_embeddings
        inputs = processor(text=texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        return unit(model.get_text_features(**inputs.to(model.device)).pooler_output.float().cpu().numpy())
