"""The options of a generated build. The defaults are the paper's, except for the text model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from driftbench_core.inputs.records import read_toml
from driftbench_core.limits import MAX_DOSE
from driftbench_core.models.arguments import validated
from driftbench_core.models.local.embedding import DEFAULT_EMBEDDER, DEFAULT_TEXT_EMBEDDER
from driftbench_core.models.local.entailment import DEFAULT_ENTAILMENT_MODEL
from driftbench_core.retrieval import RetrieverName
from driftbench_core.retrieval.local import LEAST_SIMILARITY

from ..defaults import TEXT_MODEL

FLUX = "black-forest-labs/FLUX.1-dev"
REDUX = "black-forest-labs/FLUX.1-Redux-dev"
STAND_IN = "stand-in"

Arguments = dict[str, bool | int | float]


class Recipe(BaseModel):
    """The options that can change a build's rows. The manifest records them, and docs/generate.md explains them."""

    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(default=2, le=2)
    seed: int = 0
    count: PositiveInt | None = None
    subset: str = "merged_balanced"
    split: str = "test"

    text_model: str = TEXT_MODEL
    model_args: dict[str, Any] = {}
    poison: int = Field(default=1, ge=0, le=MAX_DOSE)

    image_model: str = FLUX
    variation_model: str | None = None
    variation: Arguments | None = None
    invention: Arguments | None = None
    resolution: PositiveInt | None = None

    retriever: RetrieverName = "web"
    keep_fact_checks: bool = False
    keep_evidence: bool = False
    embedder: str = DEFAULT_EMBEDDER
    least_search_similarity: float = Field(default=LEAST_SIMILARITY, ge=0, le=1)
    caption_embedder: str = DEFAULT_TEXT_EMBEDDER
    same_event_similarity: float = Field(default=0.45, gt=0, le=1)

    fidelity_check: bool = True
    entailment_model: str = DEFAULT_ENTAILMENT_MODEL
    least_image_similarity: float = Field(default=0.65, ge=-1, le=1)

    def model_post_init(self, _: Any) -> None:
        """Fill in the image options. The paper's guidance and steps suit FLUX only; another pipeline keeps its own."""
        is_flux = self.image_model == FLUX
        self.variation_model = self.variation_model or (REDUX if is_flux else self.image_model)
        if self.variation is None:
            self.variation = {"guidance_scale": 5.5, "num_inference_steps": 50} if is_flux else {}
        if self.invention is None:
            self.invention = {"guidance_scale": 3.5, "num_inference_steps": 50} if is_flux else {}


def load_recipe(file: str | None, overrides: Mapping[str, Any]) -> Recipe:
    """Read a TOML file, or `paper` for the one that ships, and apply the overrides that are not None."""
    values: dict[str, Any] = {}
    if file:
        values = read_toml(Path(__file__).with_name("paper.toml") if file == "paper" else Path(file))
    given = {name: value for name, value in overrides.items() if value is not None}
    if given.get("image_model", values.get("image_model")) != values.get("image_model"):
        # The file's image options suit the file's model, so they are dropped when a flag names another.
        values = {name: values[name] for name in values.keys() - {"variation_model", "variation", "invention"}}
    return validated(Recipe, values | given, "the recipe")
