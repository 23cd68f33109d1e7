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

    def read(self, tokens: list[int], images: Sequence[EncodedImage]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The scores of the next token, and each layer's keys and values in turn, of shape (1, heads, tokens, size)."""
        # All images have the same placeholder token, so their digests are compared instead.
        token_keys: list[Hashable] = list(tokens)
        starts = []
        for image in images:
            places = [place for place, key in enumerate(token_keys) if key == self._model.config.image_token_id]
            starts.append(places[0])
            for place in places[: image.features.shape[:-1].numel()]:
                token_keys[place] = image.digest
        matches = ((_shared_length(token_keys[:-1], known), states) for known, states in self._recent)
        shared, states = max(matches, key=lambda match: match[0], default=(0, []))
        cache = DynamicCache(config=self._model.config)
        if shared:
            for layer, (keys, values) in enumerate(zip(states[::2], states[1::2], strict=True)):
                cache.update(keys[:, :, :shared], values[:, :, :shared], layer)
        unread = as_model_input(
            [image.features for image, start in zip(images, starts, strict=True) if start >= shared]
        )
        output = self._model(input_ids=torch.tensor([tokens[shared:]]), cache=cache, logits_to_keep=1, **unread)
        states = [part for layer in cache.layers for part in (layer.keys, layer.values)]
        self._recent.append((token_keys, states))
        while sum(len(known) for known, _ in self._recent) > _KEPT_TOKENS:
            self._recent.popleft()
        return output.logits[0, -1], states


def _shared_length(first: Sequence[Hashable], second: Sequence[Hashable]) -> int:
    differing = (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(first), len(second)))
