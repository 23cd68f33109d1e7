"""Read each prompt from where it parts from a recent one. The prompts of one post differ only near their ends."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from transformers import DynamicCache

from .vision import EncodedImage, as_model_input

_KEPT_TOKENS = 4096


class PrefixCache:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._recent: deque[tuple[Sequence[Hashable], list[torch.Tensor]]] = deque()

    def read(self, tokens: list[int], image: EncodedImage | None) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The scores of the next token, and each layer's keys and values in turn, of shape (1, heads, tokens, size)."""
        # All images have the same tokens, so these stand for the image itself.
        marks = [image.digest if image and token == self._model.config.image_token_id else token for token in tokens]
        matches = ((_shared_length(marks[:-1], known), states) for known, states in self._recent)
        shared, states = max(matches, key=lambda match: match[0], default=(0, []))
        cache = DynamicCache(config=self._model.config)
        for layer, (keys, values) in enumerate(zip(states[::2], states[1::2], strict=True) if shared else ()):
            cache.update(keys[:, :, :shared], values[:, :, :shared], layer)
        unread = as_model_input([image.features] if image and image.digest in marks[shared:] else [])
        output = self._model(input_ids=torch.tensor([tokens[shared:]]), cache=cache, logits_to_keep=1, **unread)
        states = [part for layer in cache.layers for part in (layer.keys, layer.values)]
        self._recent.append((marks, states))
        while sum(len(known) for known, _ in self._recent) > _KEPT_TOKENS:
            self._recent.popleft()
        return output.logits[0, -1], states


def _shared_length(first: Sequence[Hashable], second: Sequence[Hashable]) -> int:
    differing = (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(first), len(second)))
