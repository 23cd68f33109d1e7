"""Attention for a CPU, where torch's fused kernel is two to four times slower than this."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

MASKED, UNMASKED = "driftbench_masked", "driftbench_unmasked"


def _attention(
    _: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    scaling: float,
    **__: Any,
) -> tuple[torch.Tensor, None]:
    """Query heads that share their keys are taken together, so no key is copied."""
    groups = torch.unflatten(query * scaling, 1, (key.shape[1], -1))
    if query.shape[2] == 1:
        scores = (key @ groups[:, :, :, 0].mT).mT  # this way round, the keys are read where they lie
        return (_weights(scores, attention_mask) @ value).flatten(1, 2)[:, None], None
    heads = []
    for group, keys, values in zip(groups.unbind(1), key.unbind(1), value.unbind(1), strict=True):
        # One group at a time, so that its scores stay in the processor's cache.
        weights = _weights(torch.unflatten(group.flatten(1, 2) @ keys.mT, 1, group.shape[1:3]), attention_mask)
        heads.append(torch.unflatten(weights.flatten(1, 2) @ values, 1, group.shape[1:3]).transpose(1, 2))
    return torch.cat(heads, 2), None


def _weights(scores: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    return (scores if mask is None else scores.add_(mask)).softmax(-1)


AttentionInterface.register(UNMASKED, _attention)
AttentionInterface.register(MASKED, _attention)
AttentionMaskInterface.register(MASKED, eager_mask)
