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
    groups = torch.unflatten(query, 1, (key.shape[1], -1))
    if query.shape[2] == 1:
        fused = torch.nn.functional.scaled_dot_product_attention
        return fused(groups[:, :, :, 0], key, value, attention_mask, scale=scaling).flatten(1, 2)[:, None], None
    heads = []
    for group, keys, values in zip((groups * scaling).unbind(1), key.unbind(1), value.unbind(1), strict=True):
        # One group at a time, so that its scores stay in the processor's cache.
        scores = (group.flatten(1, 2) @ keys.mT).unflatten(1, group.shape[1:3])
        if attention_mask is not None:
            scores += attention_mask
        heads.append((scores.softmax(-1).flatten(1, 2) @ values).unflatten(1, group.shape[1:3]).transpose(1, 2))
    return torch.cat(heads, 2), None


AttentionInterface.register(UNMASKED, _attention)
AttentionInterface.register(MASKED, _attention)
AttentionMaskInterface.register(MASKED, eager_mask)
