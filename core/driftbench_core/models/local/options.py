"""What the backend hands the engine: a local model's `--model_args`, and its jobs."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

from ..chat import Request

DEFAULT_MAX_TOKENS = 128
CONTINUOUS_BATCH_SIZE, STATIC_BATCH_SIZE = 64, 16


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    max_tokens: int


class LocalOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    max_tokens: NonNegativeInt = DEFAULT_MAX_TOKENS  # for each free text of a reply; 0 gives the label alone
    temperature: NonNegativeFloat = 0
    constrain: bool = True
    image_splitting: bool = False  # SmolVLM's own default makes 17 images of one
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str | None = None
    revision: str | None = None
