"""The image stage: what is cached is kept, and the rest is painted here or on Ray."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cached_property

from tqdm import tqdm

from driftbench_core.calls.cache import Cache
from driftbench_core.errors import DriftBenchError, require
from driftbench_core.files import digest
from driftbench_core.models.local import weights

from ...sources.seeds import Seed
from ..recipe import FLUX, STAND_IN, Arguments, Recipe
from . import ray_executor as farm
from .generator import Brush, Job, Painter

Order = tuple[Seed, str | None]  # a parent, and the prompt for an invention


@dataclass(frozen=True)
class Hardware:
    """Where images are drawn. It is no part of the recipe, since it does not change the rows."""

    device: str | None = None
    offload: bool = False
    ray: str | None = None
    workers: int | None = None


class Studio:
    def __init__(self, recipe: Recipe, hardware: Hardware, cache: Cache, closing: ExitStack) -> None:
        self.problems: list[str] = []
        self._recipe = recipe
        self._hardware = hardware
        self._cache = cache
        self._closing = closing
        self._painter = Painter(
            self._brush(recipe.variation_model or recipe.image_model, recipe.variation),
            self._brush(recipe.image_model, recipe.invention),
            hardware.device,
            hardware.offload,
        )

    @property
    def revisions(self) -> dict[str, str]:
        return {brush.name: brush.revision for brush in (self._painter.variation, self._painter.invention)}

    def keys(self, orders: Sequence[Order], attempt: int) -> list[str]:
        """Where each image is, or will be, in the cache."""
        brushes = [asdict(self._painter.variation), asdict(self._painter.invention)]
        jobs = (self._job(order, attempt) for order in orders)
        # Redux only makes the embedding; the other model draws from it.
        return [digest(brushes if job.prompt is None else brushes[1], *job) for job in jobs]

    def paint(self, orders: Sequence[Order], attempt: int) -> list[str]:
        keys = self.keys(orders, attempt)
        missing = {key: order for key, order in zip(keys, orders, strict=True) if key not in self._cache}
        if missing:
            painted = self._paint(list(missing), lambda key: self._job(missing[key], attempt))
            for key, image in tqdm(painted, "Images", len(missing), unit="image", disable=None):
                self._cache.put(key, image)
                self._cache.check_writable()
        return keys

    def check(self) -> None:
        """Raise what would stop the painting."""
        if self._hardware.ray:
            require("ray", "ray")
        if {self._painter.variation.name, self._painter.invention.name} == {STAND_IN}:
            return
        require("generate", "torch", "transformers", "diffusers")
        has_gpu = self._gpus > 0 if self._hardware.ray else weights.best_device() != "cpu"
        if (
            not has_gpu
            and self._hardware.device != "cpu"
            and (self._recipe.image_model == FLUX or self._hardware.device)
        ):
            raise DriftBenchError(
                f"There is no GPU for {self._recipe.image_model}. Use one, or --image-model {STAND_IN} for a trial, "
                "or insist with --device cpu."
            )

    @cached_property
    def _gpus(self) -> int:
        return self._closing.enter_context(farm.cluster(self._hardware.ray or "local"))

    @cached_property
    def _paint(self) -> farm.Paint:
        if self._hardware.ray:
            return farm.spread(self._painter, self._hardware.workers or self._gpus or 1, on_gpus=self._gpus > 0)
        return lambda keys, job_of: ((key, self._painter.paint(job_of(key))) for key in keys)

    def _job(self, order: Order, attempt: int) -> Job:
        seed, prompt = order
        return Job(
            seed.read_image(), prompt, int(digest(self._recipe.seed, seed.row.id, bool(prompt), attempt)[:15], 16)
        )

    def _brush(self, name: str, arguments: Arguments | None) -> Brush:
        revision = ""
        try:
            revision = "" if name == STAND_IN else weights.revision_of(name, config="model_index.json")
        except DriftBenchError as error:
            self.problems.append(str(error))
        return Brush(name, revision, arguments or {}, self._recipe.resolution)
