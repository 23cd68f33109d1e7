"""`stand-in`: Pillow in the place of an image model, for test builds. It draws nothing new."""

import random

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps


def vary(image: Image.Image, seed: int) -> Image.Image:
    """Mirror, crop and recolour."""
    rng = random.Random(seed)
    left, top = (rng.uniform(0, 0.15) * side for side in image.size)
    box = (left, top, left + 0.85 * image.width, top + 0.85 * image.height)
    varied = ImageOps.mirror(image.resize(image.size, Image.Resampling.BILINEAR, box))
    return ImageEnhance.Color(varied).enhance(rng.uniform(0.6, 1.4))


def invent(size: tuple[int, int], seed: int) -> Image.Image:
    """Paint blurred blots of colour."""
    rng = random.Random(seed)
    image = Image.new("RGB", (128, 128), tuple(rng.choices(range(256), k=3)))
    for _ in range(12):
        centre = (rng.uniform(0, 128), rng.uniform(0, 128))
        ImageDraw.Draw(image).circle(centre, rng.uniform(8, 40), tuple(rng.choices(range(256), k=3)))
    return image.filter(ImageFilter.GaussianBlur(3)).resize(size, Image.Resampling.BILINEAR)
