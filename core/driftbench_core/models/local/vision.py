"""Run the vision tower once for each image. It is most of a small model's work, and posts share images."""

from typing import Any, NamedTuple

import torch
from transformers.modeling_outputs import BaseModelOutputWithPooling

from ...files import digest
from ...images import decode_for_model
from . import attention

# Architectures whose image features depend on the image alone.
REUSABLE = {"idefics3", "smolvlm"}
_KEPT_IMAGES = 512


class EncodedImage(NamedTuple):
    digest: str
    placeholders: str  # the tokens that stand for it in a prompt
    features: torch.Tensor  # that fill them


def as_model_input(features: list[torch.Tensor]) -> dict[str, Any]:
    return {"mm_encoder_outputs": {"image": BaseModelOutputWithPooling(pooler_output=features)}} if features else {}


class ImageEncoder:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model = model
        self._processor = processor
        self._kept: dict[str, EncodedImage] = {}  # the last used is last
        if model.device.type == "cpu":
            model.set_attn_implementation({"vision_config": attention.FOR_IMAGES})

    def encode(self, image: bytes) -> EncodedImage:
        key = digest(image)
        self._kept[key] = encoded = self._kept.pop(key, None) or self._encode(key, image)
        if len(self._kept) > _KEPT_IMAGES:
            del self._kept[next(iter(self._kept))]
        return encoded

    def _encode(self, key: str, image: bytes) -> EncodedImage:
        inputs = self._processor(
            text=self._processor.image_token,
            images=[[decode_for_model(image)]],
            add_special_tokens=False,
            return_tensors="pt",
        ).to(self._model.device)
        features = self._model.base_model.get_image_features(
            inputs["pixel_values"], inputs["pixel_attention_mask"], return_dict=True
        )
        placeholders = self._processor.tokenizer.decode(inputs["input_ids"][0])
        return EncodedImage(key, placeholders, torch.cat(list(features.pooler_output)).cpu())
