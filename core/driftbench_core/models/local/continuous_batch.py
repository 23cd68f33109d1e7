"""A batch that rows join and leave between any two tokens. transformers has one too, but it takes no images."""

import math
import mmap
from typing import Any

import torch
from transformers import Cache, DynamicCache, DynamicLayer

_SPARE_TOKENS = 512
_MAX_BYTES = 2**30  # of keys and values, beyond which no row joins


class ContinuousBatch(Cache):  # type: ignore[misc]
    """The model's key-value cache for a batch. Each row writes at its own length, into preallocated room."""

    def __init__(self, model: Any, max_rows: int) -> None:
        super().__init__(layers=[])
        self._model = model
        self._max_rows = max_rows
        self._lengths: list[int] = []
        self._states: list[torch.Tensor] = []  # each layer's keys and values in turn: (rows, heads, room, size)

    @staticmethod
    def suits(model: Any) -> bool:
        """Whether a model can use this. Sliding and recurrent layers cannot; on a GPU, static batches are faster."""
        layers = DynamicCache(config=model.config).layers
        is_plain = bool(layers) and all(type(layer) is DynamicLayer for layer in layers)
        return model.device.type == "cpu" and model.is_backend_compatible() and model._supports_sdpa and is_plain

    def has_room(self, new_tokens: int) -> bool:
        """Whether another row fits, if each may yet grow by `new_tokens`."""
        token_bytes = sum(state[0, :, :1].nbytes for state in self._states)
        rows = len(self._lengths)
        return rows < self._max_rows and (sum(self._lengths) + rows * new_tokens) * token_bytes < _MAX_BYTES

    def add(self, states: list[torch.Tensor]) -> None:
        """Append a row with a prompt's keys and values."""
        row, length = len(self._lengths), states[0].shape[2]
        self._states = self._states or [state[:, :, :0] for state in states]
        self._make_room(length)
        for all_rows, state in zip(self._states, states, strict=True):
            all_rows[row, :, :length] = state[0]
        self._lengths.append(length)

    def remove(self, row: int) -> None:
        """Remove a row. The last row takes its place."""
        last, length = len(self._lengths) - 1, self._lengths.pop()
        if row < last:
            self._lengths[row] = length
            for state in self._states:
                state[row, :, :length] = state[last, :, :length]

    def step(self, tokens: list[int]) -> torch.Tensor:
        """Give each row its token. Returns the scores of their next ones."""
        self._width = max(self._lengths) + 1
        self._make_room(self._width)
        self._rows, self._places = torch.arange(len(tokens)), torch.tensor(self._lengths)
        unwritten = torch.arange(self._width) > self._places[:, None, None, None]
        output = self._model(
            input_ids=torch.tensor(tokens)[:, None],
            position_ids=self._places[:, None],
            attention_mask=torch.where(unwritten, -torch.inf, 0).to(self._model.dtype),
            cache=self,
        )
        self._lengths = [length + 1 for length in self._lengths]
        scores: torch.Tensor = output.logits[:, -1]
        return scores

    def update(self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any) -> Any:
        both = self._states[2 * layer : 2 * layer + 2]
        for state, new in zip(both, (keys, values), strict=True):
            state[self._rows, :, self._places] = new[:, :, 0]
        return tuple(state[: len(self._rows), :, : self._width] for state in both)

    def _make_room(self, tokens: int) -> None:
        if tokens <= self._states[0].shape[2]:
            return
        rows, width = len(self._lengths), max(self._lengths, default=0)
        for place, state in enumerate(self._states):
            shape = self._max_rows, state.shape[1], tokens + _SPARE_TOKENS, state.shape[3]
            # Mapped zeros take no memory until they are written.
            zeros = mmap.mmap(-1, math.prod(shape) * state.itemsize, access=mmap.ACCESS_COPY)
            self._states[place] = torch.frombuffer(zeros, dtype=state.dtype).view(shape)
            self._states[place][:rows, :, :width] = state[:rows, :, :width]
