"""Draw one image: a variation of a photo, or an invention from a caption."""

import io
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin

from driftbench_core import images
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.local import memory, weights

from ..recipe import STAND_IN, Arguments
from . import stand_in

_TOO_LARGE = (
    "A pipeline is first read into main memory, once for each worker. Use fewer --workers or a smaller --image-model."
)


class ImageJob(NamedTuple):
    parent: bytes
    prompt: str | None  # None for a variation of the parent
    seed: int


@dataclass(frozen=True)
class DiffusionConfig:
    """A diffusers pipeline and its arguments. Field names and values are in the cache keys of its images."""

    name: str
    revision: str
    arguments: Arguments
    resolution: int | None


@dataclass
class ImageGenerator:
    """Draws images. It is plain data until its pipelines load at the first one, so it can be sent to a Ray worker."""

    variation: DiffusionConfig
    invention: DiffusionConfig
    device: str | None = None
    offload: bool = False

    def generate(self, job: ImageJob) -> bytes:
        photo = images.decode(job.parent)
        if job.prompt is None and self.variation.name == STAND_IN:
            drawn = stand_in.vary(photo, job.seed)
        elif job.prompt is not None and self.invention.name == STAND_IN:
            drawn = stand_in.invent(photo.size, job.seed)
        else:
            config = self.variation if job.prompt is None else self.invention
            try:
                with memory.explained(config.name, self._remedy):
                    drawn = self._diffuse(config, job, photo)
            except (RuntimeError, ValueError, TypeError) as error:
                raise DriftBenchError(f"{config.name} cannot draw: {error}") from None
        return stored_like(ImageOps.fit(drawn, photo.size, Image.Resampling.LANCZOS), job.parent)

    @property
    def _remedy(self) -> str:
        """What to do when memory runs out."""
        smaller = "a smaller --image-model or a lower resolution in the recipe (see docs/generate.md)."
        if self.offload or weights.best_device(self.device) in ("cpu", "mps"):  # MPS shares main memory
            return f"Use {smaller}"
        return f"Add --offload, which keeps the weights in main memory. Or use {smaller}"

    def _diffuse(self, config: DiffusionConfig, job: ImageJob, photo: Image.Image) -> Image.Image:
        import torch

        is_redux = job.prompt is None and _is_redux(self._variation_pipeline)
        pipeline = self._variation_pipeline if job.prompt is None and not is_redux else self._text_to_image
        width, height = _output_size(photo.size, config.resolution or _native_side(pipeline))
        # On the CPU, so that a seed gives the same noise on every device.
        inputs: dict[str, Any] = {"generator": torch.Generator().manual_seed(job.seed)}
        if is_redux:
            inputs |= dict(self._variation_pipeline(photo))  # one image only: Redux would blend a list into one
        elif job.prompt is None:
            inputs |= {"prompt": "", "image": photo.resize((width, height)), "strength": 0.5}
        else:
            inputs |= {"prompt": job.prompt}
        pixels = pipeline(width=width, height=height, output_type="np", **inputs | config.arguments).images[0]
        if not np.isfinite(pixels).all():  # they would be stored as black
            raise ValueError("its pixels are NaN. Check the recipe's arguments, or download the model again.")
        return Image.fromarray((pixels * 255).round().astype(np.uint8))

    @cached_property
    def _text_to_image(self) -> Any:
        from diffusers import AutoPipelineForText2Image

        return self._load(AutoPipelineForText2Image, self.invention)

    @cached_property
    def _variation_pipeline(self) -> Any:
        from diffusers import AutoPipelineForImage2Image, DiffusionPipeline, FluxPriorReduxPipeline

        if self.variation.name == self.invention.name:
            pipeline = AutoPipelineForImage2Image.from_pipe(self._text_to_image)  # shares the weights
            pipeline.set_progress_bar_config(disable=True)
            return pipeline
        is_redux = "Redux" in DiffusionPipeline.load_config(self.variation.name)["_class_name"]
        return self._load(FluxPriorReduxPipeline if is_redux else AutoPipelineForImage2Image, self.variation)

    def _load(self, kind: Any, config: DiffusionConfig) -> Any:
        import torch

        device = weights.best_device(self.device)
        dtype = "float32" if device == "cpu" else weights.best_dtype(device)
        pipeline = weights.load(kind, config.name, config.revision, dtype=getattr(torch, dtype), remedy=_TOO_LARGE)
        pipeline.set_progress_bar_config(disable=True)
        # Layer by layer, since FLUX's transformer alone fills a 24 GB card. Redux is small, and fails if offloaded so.
        if self.offload and device != "cpu" and not _is_redux(pipeline):
            pipeline.enable_sequential_cpu_offload(device=device)
            return pipeline
        return pipeline.to(device)


def stored_like(image: Image.Image, parent: bytes) -> bytes:
    """Encode in the parent's format, colour mode and JPEG quality, which would otherwise reveal a generated image."""
    with images.opened(parent) as file:
        kind = "JPEG" if file.format == "MPO" else file.format
        options: dict[str, Any] = {}
        if isinstance(file, JpegImagePlugin.JpegImageFile):
            options = {
                "qtables": file.quantization,
                "subsampling": JpegImagePlugin.get_sampling(file),
                "progressive": "progressive" in file.info,
            }
        buffer = io.BytesIO()
        image.convert(file.mode if file.mode in ("L", "RGBA", "CMYK") else "RGB").save(buffer, kind, **options)
    return buffer.getvalue()


def _is_redux(pipeline: Any) -> bool:
    return type(pipeline).__name__ == "FluxPriorReduxPipeline"


def _native_side(pipeline: Any) -> int:
    latent = getattr(pipeline, "default_sample_size", None) or (
        getattr(pipeline, "unet", None) and pipeline.unet.config.sample_size
    )
    return int(latent * pipeline.vae_scale_factor) if latent else 1024


def _output_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Fit about `side` squared pixels to the parent's shape, in the multiples of 16 that FLUX needs."""
    stretch = math.sqrt(min(max(size[0] / size[1], 1 / 3), 3))
    return max(round(side * stretch / 16), 1) * 16, max(round(side / stretch / 16), 1) * 16
