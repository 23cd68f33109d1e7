"""Turn image files of any ordinary kind into upright RGB images that a model accepts."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .errors import DriftBenchError
from .limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from .png import without_large_metadata

# Our own pixel limit applies; Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Pillow opens some other formats, such as EPS, by running an external program, so only these are read.
_READABLE = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "JPEG2000", "PPM")
_SENDABLE = ("JPEG", "PNG", "WEBP")

_LARGE_PIXELS = 16_000_000  # more than the processors of vision models keep
# Large images are decoded on one thread. The allocator keeps freed memory for each thread, so with only a lock
# memory would still grow with the number of threads.
_LARGE_IMAGES = ThreadPoolExecutor(1, "large-images")


class BadImage(DriftBenchError):
    """An image is damaged, too large, or in an unknown format."""


@dataclass(frozen=True)
class ImageLimits:
    """The images that an endpoint takes. `max_bytes` is before base64."""

    max_bytes: int = 15_000_000
    max_side: int = 8000
    min_side: int = 1
    max_ratio: int = 8000
    takes_webp: bool = True

    def allow(self, size: tuple[int, int]) -> bool:
        return self.min_side <= min(size) and max(size) <= min(self.max_side, self.max_ratio * min(size))


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Open an image lazily. Whatever goes wrong with it inside the block is a `BadImage`."""
    if len(data) > MAX_IMAGE_BYTES:
        raise BadImage(f"the image is over the limit of {MAX_IMAGE_BYTES:,} bytes")
    too_large = BadImage(f"the image is over the limit of {MAX_IMAGE_PIXELS:,} pixels")
    try:
        with Image.open(io.BytesIO(without_large_metadata(data)), formats=_READABLE) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise BadImage(f"not an image in a known format ({', '.join(_READABLE)})") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise BadImage(f"the image is damaged: {error}") from None


def _with_pixels[Result](
    data: bytes, work: Callable[[Image.Image], Result], needed_side: int | None = None, mode: str | None = None
) -> Result:
    """Decode a file and work on it. Large images are decoded one at a time, to bound memory."""
    with opened(data) as file:
        if needed_side:
            file.draft(mode, (needed_side, needed_side))  # a JPEG is then decoded at a smaller scale, which is faster

        def load_and_work() -> Result:
            with closing(file):
                file.load()
                return work(file)

        if file.width * file.height > _LARGE_PIXELS:
            return _LARGE_IMAGES.submit(load_and_work).result()
        return load_and_work()


def check(data: bytes) -> None:
    """Raise `BadImage` unless the whole file decodes."""
    _with_pixels(data, lambda _: None, 1, "L")


def is_black(data: bytes) -> bool:
    return _with_pixels(data, lambda file: file.convert("L").getbbox() is None, 1, "L")


def decode(data: bytes, needed_side: int | None = None) -> Image.Image:
    """The image as a viewer shows it: upright, 8-bit RGB, on white. With `needed_side` it may be scaled down."""
    return _with_pixels(data, _as_shown, needed_side)


def decode_for_model(data: bytes) -> Image.Image:
    """Like `decode`, but small enough to keep a batch of them."""

    def shrink(file: Image.Image) -> Image.Image:
        scale = math.sqrt(_LARGE_PIXELS / (file.width * file.height))
        return _within(file, math.ceil(max(file.size) * scale))

    return _with_pixels(data, shrink)


def _within(file: Image.Image, side: int) -> Image.Image:
    image = _as_shown(file)
    image.thumbnail((side, side))
    return image


def _as_shown(file: Image.Image) -> Image.Image:
    """Convert to upright RGB. It closes the original early: at the limit, each copy is 600 MB."""
    image = ImageOps.exif_transpose(file)
    file.close()
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bit(image)
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def encode(image: Image.Image, file_format: str = "JPEG", quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=quality, compress_level=1)
    return buffer.getvalue()


def thumbnail(data: bytes, side: int) -> bytes:
    return encode(_with_pixels(data, lambda file: _within(file, side), side), quality=70)


def acceptable_type(data: bytes, limits: ImageLimits) -> str | None:
    """The media type of a file that can be sent as it is, else None. Reads only the header."""
    with opened(data) as file:
        # For a PNG, `getexif` would decode every pixel in search of a late tag.
        may_be_turned = file.format != "PNG" or b"eXIf" in data or "xmp" in file.info
        if (
            file.format in _SENDABLE
            and (limits.takes_webp or file.format != "WEBP")
            and file.mode in ("RGB", "L")
            and len(data) <= limits.max_bytes
            and limits.allow(file.size)
            and len(without_large_metadata(data)) == len(data)
            and not file.has_transparency_data
            and not getattr(file, "is_animated", False)
            and not (may_be_turned and file.getexif().get(ExifTags.Base.Orientation, 1) != 1)
        ):
            return Image.MIME[file.format]
    return None


def sendable(data: bytes, limits: ImageLimits) -> tuple[bytes, str]:
    """The bytes to send and their media type."""
    if media_type := acceptable_type(data, limits):
        return data, media_type
    if acceptable_type(data, replace(limits, takes_webp=True)):  # only its format is wrong, so no pixel need change
        png = _with_pixels(data, lambda file: encode(file, "PNG"))
        if len(png) <= limits.max_bytes:
            return png, "image/png"
    return fit(data, limits), "image/jpeg"


def fit(data: bytes, limits: ImageLimits) -> bytes:
    """An upright JPEG within the limits."""
    return _with_pixels(data, lambda file: _fitted(_as_shown(file), limits))


def _fitted(image: Image.Image, limits: ImageLimits) -> bytes:
    side = limits.max_side
    while True:
        image.thumbnail((side, side))
        least = max(limits.min_side, -(-max(image.size) // limits.max_ratio))
        size = (max(image.width, least), max(image.height, least))
        data = encode(image if size == image.size else ImageOps.pad(image, size, color="white"))
        if len(data) <= limits.max_bytes:
            return data
        side = max(image.size) * 3 // 4


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep greys to 8 bits. Pillow's own conversion clips at 255, which turns most of a picture white."""
    import numpy as np

    levels = np.array(image, dtype=np.float32)
    full_scale = next((top for top in (1, 255, 4095, 65535) if levels.max() <= top), levels.max())
    levels *= 255 / full_scale
    return Image.fromarray(levels.clip(0, out=levels).round(out=levels).astype(np.uint8))
