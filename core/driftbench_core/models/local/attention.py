"""Attention for a CPU, where torch's fused kernel is slow on some shapes."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

FOR_TEXT, FOR_IMAGES = "driftbench_text", "driftbench_images"


def _for_text(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> Any:
    """Attend with grouped heads as one head's queries, so that for a single token the keys are read once.

    It uses the fused kernel, whose scores are float32. Those of a language model can be too large for bfloat16.
    """
    if query.shape[2] > 1 or attention_mask is None or attention_mask.shape[1] > 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    groups = torch.unflatten(query[:, :, 0], 1, (key.shape[1], -1))
    fused = torch.nn.functional.scaled_dot_product_attention
    return fused(groups, key, value, attention_mask, scale=options.get("scaling")).flatten(1, 2)[:, None], None


def _for_images(
    _: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *__: Any, scaling: float, **___: Any
) -> tuple[torch.Tensor, None]:
    """Attend one head at a time, so that its scores stay in the CPU's cache. An image's tiles need no mask."""
    heads = zip((query * scaling).unbind(1), key.unbind(1), value.unbind(1), strict=True)
    return torch.stack([(queries @ keys.mT).softmax(-1) @ values for queries, keys, values in heads], 2), None


AttentionInterface.register(FOR_IMAGES, _for_images)
AttentionInterface.register(FOR_TEXT, _for_text)
AttentionMaskInterface.register(FOR_TEXT, sdpa_mask)
