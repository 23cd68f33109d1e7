"""Run the vision tower once for each image. It is most of a small model's work, and posts share images."""

from functools import lru_cache
from typing import Any

import torch
from transformers import AttentionInterface

from ...images import decode_for_model

# Architectures whose image features depend on the image alone.
REUSABLE = {"idefics3", "smolvlm"}


def _plain_attention(
    _: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *__: Any, scaling: float, **___: Any
) -> tuple[torch.Tensor, None]:
    """On a CPU in bfloat16, twice as fast as torch's fused kernel. The tiles of one image need no mask."""
    return (((query * scaling) @ key.mT).softmax(-1) @ value).transpose(1, 2), None


AttentionInterface.register("driftbench_plain", _plain_attention)


class ImageEncoder:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model = model
        self._processor = processor
        self.encode = lru_cache(maxsize=256)(self._encode)
        if model.device.type == "cpu" and model.dtype == torch.bfloat16:
            model.set_attn_implementation({"vision_config": "driftbench_plain"})

    def _encode(self, image: bytes) -> tuple[str, torch.Tensor]:
        """The tokens that stand for an image in a prompt, and the features that fill them."""
        inputs = self._processor(
            text=self._processor.image_token,
            images=[[decode_for_model(image)]],
            add_special_tokens=False,
            return_tensors="pt",
        ).to(self._model.device)
        features = self._model.base_model.get_image_features(
            inputs["pixel_values"], inputs["pixel_attention_mask"], return_dict=True
        )
        return self._processor.tokenizer.decode(inputs["input_ids"][0]), torch.cat(list(features.pooler_output)).cpu()
