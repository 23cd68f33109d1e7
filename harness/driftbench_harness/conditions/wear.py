"""Ordinary wear on an image that is passed around. The evidence stays as it is."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from PIL import Image, ImageDraw

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.twins import Twins

from ..contracts.post import Post
from .base import Condition, Context


class Wear(Condition):
    is_base = True
    order = 20
    needs = "images"
    quality = 90

    def prepare(self, dataset: Dataset, twins: Sequence[Twins]) -> None:
        self._has_images = not dataset.manifest.text_only

    def covers(self, twins: Twins) -> bool:
        return self._has_images

    async def apply(self, post: Post, context: Context) -> Post:
        def worn(data: bytes) -> bytes:
            return images.encode(self.change(images.decode_for_model(data)), quality=self.quality)

        return replace(post, image=post.image and await asyncio.to_thread(worn, post.image))

    def change(self, image: Image.Image) -> Image.Image:
        return image


class Jpeg(Wear):
    """The image is saved again as a JPEG of quality 20."""

    quality = 20


class Crop(Wear):
    """A tenth is cut off each side of the image."""

    def change(self, image: Image.Image) -> Image.Image:
        left, top = image.width // 10, image.height // 10
        return image.crop((left, top, image.width - left, image.height - top))


class Screenshot(Wear):
    """The image is a phone's screenshot of a post that shows it."""

    def change(self, image: Image.Image) -> Image.Image:
        image.thumbnail((672, 900))
        screen = Image.new("RGB", (720, image.height + 400), "white")
        draw = ImageDraw.Draw(screen)
        draw.rectangle((0, 0, 720, 56), "#20242b")  # the status bar
        draw.circle((64, 124), 40, "#9aa7b8")  # an avatar, a name and lines of text
        for top, right in [(96, 380), (132, 280), (190, 680), (222, 520)]:
            draw.rounded_rectangle((124 if top < 160 else 24, top, right, top + 16), 8, "#c9d1db")
        screen.paste(image, ((720 - image.width) // 2, 270))
        for left in range(80, 720, 180):  # buttons
            draw.circle((left, image.height + 335), 20, outline="#5a6575", width=4)
        return screen
