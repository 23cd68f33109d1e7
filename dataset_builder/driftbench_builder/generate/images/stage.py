"""The image stage: generate the images that are not in the cache, in this process or on Ray."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

from driftbench_core.calls.cache import Cache
from driftbench_core.errors import DriftBenchError, require
from driftbench_core.files import digest
from driftbench_core.models.local import weights
from driftbench_core.progress import progress

from ...sources.seeds import Seed
from ..recipe import FLUX, STAND_IN, Arguments, Recipe
from . import ray_executor
from .generator import DiffusionConfig, ImageGenerator, ImageJob


class ImageRequest(NamedTuple):
    parent: Seed
    prompt: str | None  # None for a variation of the parent's image


@dataclass(frozen=True)
class Hardware:
    """Where images are drawn. It is no part of the recipe, since it does not change the rows."""

    device: str | None = None
    offload: bool = False
    ray: str | None = None
    workers: int | None = None


class ImageStage:
    def __init__(self, recipe: Recipe, hardware: Hardware, cache: Cache, exit_stack: ExitStack) -> None:
        self.problems: list[str] = []
        self._recipe = recipe
        self._hardware = hardware
        self._cache = cache
        self._exit_stack = exit_stack
        self._generator = ImageGenerator(
            self._config(recipe.variation_model or recipe.image_model, recipe.variation),
            self._config(recipe.image_model, recipe.invention),
            hardware.device,
            hardware.offload,
        )

    @property
    def revisions(self) -> dict[str, str]:
        return {config.name: config.revision for config in (self._generator.variation, self._generator.invention)}

    def keys(self, requests: Sequence[ImageRequest], attempt: int) -> list[str]:
        """Compute each image's cache key."""
        configs = [asdict(self._generator.variation), asdict(self._generator.invention)]
        jobs = (self._job(request, attempt) for request in requests)
        # A variation's key covers both models: Redux only makes an embedding, from which the other model draws.
        return [digest(configs if job.prompt is None else configs[1], *job) for job in jobs]

    def generate(self, requests: Sequence[ImageRequest], attempt: int) -> list[str]:
        keys = self.keys(requests, attempt)
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._cache}
        if missing:
            generated = self._executor(list(missing), lambda key: self._job(missing[key], attempt))
            for key, image in progress("Drawing", len(missing), "images", generated):
                self._cache.put(key, image)
                self._cache.check_writable()
        return keys

    def check(self) -> None:
        """Raise if a library or a GPU that the images need is missing."""
        if self._hardware.ray:
            require("ray", "ray")
        if {self._generator.variation.name, self._generator.invention.name} == {STAND_IN}:
            return
        require("generate", "torch", "transformers", "diffusers")
        has_gpu = self._gpus > 0 if self._hardware.ray else weights.best_device() != "cpu"
        needs_gpu = self._hardware.device != "cpu" if self._hardware.device else self._recipe.image_model == FLUX
        if needs_gpu and not has_gpu:
            raise DriftBenchError(
                f"There is no GPU for {self._recipe.image_model}. Use one, or --image-model {STAND_IN} for a test "
                "build, or insist with --device cpu."
            )

    @cached_property
    def _gpus(self) -> int:
        return self._exit_stack.enter_context(ray_executor.cluster(self._hardware.ray or "local"))

    @cached_property
    def _executor(self) -> ray_executor.Executor:
        if self._hardware.ray:
            return ray_executor.start_workers(
                self._generator, self._hardware.workers or self._gpus or 1, on_gpus=self._gpus > 0
            )
        return lambda keys, job_of: ((key, self._generator.generate(job_of(key))) for key in keys)

    def _job(self, request: ImageRequest, attempt: int) -> ImageJob:
        parent, prompt = request
        noise_seed = int(digest(self._recipe.seed, parent.row.id, bool(prompt), attempt)[:15], 16)
        return ImageJob(parent.read_image(), prompt, noise_seed)

    def _config(self, name: str, arguments: Arguments | None) -> DiffusionConfig:
        revision = ""
        try:
            revision = "" if name == STAND_IN else weights.revision_of(name, config="model_index.json")
        except DriftBenchError as error:
            self.problems.append(str(error))
        return DiffusionConfig(name, revision, arguments or {}, self._recipe.resolution)
