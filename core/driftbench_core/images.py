"""Turn image files of any ordinary kind into upright pictures that a model accepts."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .errors import DriftBenchError
from .limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS

# Our own pixel limit applies; Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Not every format that Pillow knows: some of the others start outside programs.
_READABLE = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "JPEG2000", "PPM")
_SENDABLE = ("JPEG", "PNG", "WEBP")


class BadImage(DriftBenchError):
    pass


@dataclass(frozen=True)
class ImageLimits:
    """What an endpoint takes. `max_bytes` is before base64."""

    max_bytes: int = 15_000_000
    max_side: int = 8000
    min_side: int = 1
    max_ratio: int = 8000

    def allow(self, size: tuple[int, int]) -> bool:
        return self.min_side <= min(size) and max(size) <= min(self.max_side, self.max_ratio * min(size))


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Open an image lazily. Whatever goes wrong with it inside the block is a `BadImage`."""
    if len(data) > MAX_IMAGE_BYTES:
        raise BadImage(f"the image is over the limit of {MAX_IMAGE_BYTES:,} bytes")
    too_large = BadImage(f"the image is over the limit of {MAX_IMAGE_PIXELS:,} pixels")
    try:
        with Image.open(io.BytesIO(data), formats=_READABLE) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise BadImage(f"not an image in a known format ({', '.join(_READABLE)})") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise BadImage(f"the image is damaged: {error}") from None


def check(data: bytes) -> None:
    """Raise `BadImage` unless the whole file decodes."""
    with opened(data) as image:
        image.draft("L", (1, 1))  # a JPEG then reads all its data and skips most of the arithmetic
        image.load()


def is_black(data: bytes) -> bool:
    with opened(data) as image:
        image.draft("L", (1, 1))
        return image.convert("L").getbbox() is None


def decode(data: bytes, needed_side: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white. It may come smaller if less is needed."""
    with opened(data) as file:
        if needed_side:
            file.draft(None, (needed_side, needed_side))
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I") or image.mode == "F":
            image = _eight_bit(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")


def encode(image: Image.Image, file_format: str = "JPEG", quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=quality)
    return buffer.getvalue()


def thumbnail(data: bytes, side: int) -> bytes:
    image = decode(data, side)
    image.thumbnail((side, side))
    return encode(image, quality=70)


def acceptable_type(data: bytes, limits: ImageLimits) -> str | None:
    """The media type of a file that can be sent as it is, else None. Reads only the header."""
    with opened(data) as file:
        # For a PNG, `getexif` would decode every pixel in search of a late tag.
        may_be_turned = file.format != "PNG" or b"eXIf" in data or "xmp" in file.info
        if (
            file.format in _SENDABLE
            and file.mode in ("RGB", "L")
            and len(data) <= limits.max_bytes
            and limits.allow(file.size)
            and not file.has_transparency_data
            and not getattr(file, "is_animated", False)
            and not (may_be_turned and file.getexif().get(ExifTags.Base.Orientation, 1) != 1)
        ):
            return Image.MIME[file.format]
    return None


def sendable(data: bytes, limits: ImageLimits) -> tuple[bytes, str]:
    """The bytes to send and their media type."""
    media_type = acceptable_type(data, limits)
    return (data, media_type) if media_type else (fit(data, limits), "image/jpeg")


def fit(data: bytes, limits: ImageLimits) -> bytes:
    """An upright JPEG within the limits."""
    image = decode(data)
    side = limits.max_side
    while True:
        image.thumbnail((side, side))
        least = max(limits.min_side, -(-max(image.size) // limits.max_ratio))
        padded = ImageOps.pad(image, (max(image.width, least), max(image.height, least)), color="white")
        if len(data := encode(padded)) <= limits.max_bytes:
            return data
        side = max(image.size) * 3 // 4


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys at 255, which turns most of a picture white."""
    import numpy as np

    levels = np.asarray(image, dtype=np.float32)
    full_scale = next((top for top in (1, 255, 4095, 65535) if levels.max() <= top), levels.max())
    return Image.fromarray((levels.clip(0) * (255 / full_scale)).round().astype(np.uint8))
