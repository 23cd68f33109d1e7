"""The `--model_args` of a local model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

DEFAULT_MAX_TOKENS = 128


class LocalOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    max_tokens: NonNegativeInt = DEFAULT_MAX_TOKENS  # for each free text of a reply; 0 gives the label alone
    temperature: NonNegativeFloat = 0
    constrain: bool = True
    image_splitting: bool = False  # SmolVLM's own default makes 17 images of one
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str | None = None
    revision: str | None = None
