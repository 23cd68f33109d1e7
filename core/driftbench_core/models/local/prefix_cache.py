"""Read each prompt from where it parts from a recent one. The prompts of one post differ only near their ends."""

from collections import deque
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

_KEPT_TOKENS = 4096

Layers = list[tuple[torch.Tensor, torch.Tensor]]  # keys and values, each of shape (1, heads, tokens, size)


class PrefixCache:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._recent: deque[tuple[list[int], Layers]] = deque()

    @staticmethod
    def suits(model: Any) -> bool:
        """A sliding or recurrent layer cannot be cut back to a prefix. A GPU reads a whole batch faster."""
        layers = DynamicCache(config=model.config).layers
        return model.device.type == "cpu" and bool(layers) and all(type(layer) is DynamicLayer for layer in layers)

    def prefill(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        """The cache of a left-padded batch, for all but its last tokens, from which `generate` goes on."""
        rows = [self._read(ids[mask.bool()][:-1].tolist()) for ids, mask in zip(input_ids, attention_mask, strict=True)]
        width = input_ids.shape[1] - 1

        def padded(states: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.pad(states, (0, 0, width - states.shape[2], 0))

        batch = DynamicCache(config=self._model.config)
        for number, layer in enumerate(zip(*rows, strict=True)):
            keys, values = (torch.cat(list(map(padded, states))) for states in zip(*layer, strict=True))
            batch.update(keys, values, number)
        return batch

    def _read(self, tokens: list[int]) -> Layers:
        matches = ((_shared_length(tokens, known), layers) for known, layers in self._recent)
        shared, layers = max(matches, key=lambda match: match[0], default=(0, []))
        cache = DynamicCache(config=self._model.config)
        for number, (keys, values) in enumerate(layers if shared else ()):
            cache.update(keys[:, :, :shared], values[:, :, :shared], number)
        if shared < len(tokens):
            self._model.base_model(input_ids=torch.tensor([tokens[shared:]]), cache=cache, use_cache=True)
        layers = [(layer.keys, layer.values) for layer in cache.layers]
        self._recent.append((tokens, layers))
        while sum(len(known) for known, _ in self._recent) > _KEPT_TOKENS:
            self._recent.popleft()
        return layers


def _shared_length(first: list[int], second: list[int]) -> int:
    differing = (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(first), len(second)))
