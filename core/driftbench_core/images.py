"""Turn image files of any ordinary kind into upright pictures that a model accepts."""

import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .errors import DriftBenchError
from .limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from .png import without_large_metadata

# Our own pixel limit applies; Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Not every format that Pillow knows: some of the others start outside programs.
_READABLE = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "JPEG2000", "PPM")
_SENDABLE = ("JPEG", "PNG", "WEBP")
_MODEL_PIXELS = 16_000_000  # more than the processors of vision models keep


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


class _PixelBudget:
    """Threads together decode no more pixels than one image may have, so memory does not grow with their number."""

    def __init__(self) -> None:
        self._free = MAX_IMAGE_PIXELS
        self._freed = threading.Condition()
        self._queue = threading.Lock()  # or small images would keep passing a large one

    @contextmanager
    def taken(self, pixels: int) -> Iterator[None]:
        with self._queue, self._freed:
            self._freed.wait_for(lambda: pixels <= self._free)
            self._free -= pixels
        try:
            yield
        finally:
            with self._freed:
                self._free += pixels
                self._freed.notify()


_BUDGET = _PixelBudget()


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


@contextmanager
def _loaded(data: bytes, mode: str | None = None, needed_side: int | None = None) -> Iterator[Image.Image]:
    """The decoded file, within the budget. Its pixels are freed at the end of the block."""
    with opened(data) as file:
        if needed_side:
            file.draft(mode, (needed_side, needed_side))  # a JPEG then reads all its data and skips most arithmetic
        with _BUDGET.taken(file.width * file.height), closing(file):
            file.load()
            yield file


def check(data: bytes) -> None:
    """Raise `BadImage` unless the whole file decodes."""
    with _loaded(data, "L", 1):
        pass


def is_black(data: bytes) -> bool:
    with _loaded(data, "L", 1) as image:
        return image.convert("L").getbbox() is None


def decode(data: bytes, needed_side: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white. It may come smaller if less is needed."""
    with _loaded(data, None, needed_side) as file:
        return _as_shown(file)


def decode_for_model(data: bytes) -> Image.Image:
    """Like `decode`, but small enough to keep a batch of them."""
    with _loaded(data) as file:
        image = _as_shown(file)
        if (scale := math.sqrt(_MODEL_PIXELS / (image.width * image.height))) < 1:
            image.thumbnail((math.ceil(image.width * scale), math.ceil(image.height * scale)))
        return image


def _as_shown(file: Image.Image) -> Image.Image:
    """Closes the file's own pixels once it has a copy: at the limit, each copy is 600 MB."""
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
    image.save(buffer, file_format, quality=quality)
    return buffer.getvalue()


def thumbnail(data: bytes, side: int) -> bytes:
    with _loaded(data, None, side) as file:
        image = _as_shown(file)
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
            and len(without_large_metadata(data)) == len(data)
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
    with _loaded(data) as file:
        image = _as_shown(file)
        side = limits.max_side
        while True:
            image.thumbnail((side, side))
            least = max(limits.min_side, -(-max(image.size) // limits.max_ratio))
            size = (max(image.width, least), max(image.height, least))
            fitted = encode(image if size == image.size else ImageOps.pad(image, size, color="white"))
            if len(fitted) <= limits.max_bytes:
                return fitted
            side = max(image.size) * 3 // 4


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys at 255, which turns most of a picture white."""
    import numpy as np

    levels = np.array(image, dtype=np.float32)
    full_scale = next((top for top in (1, 255, 4095, 65535) if levels.max() <= top), levels.max())
    levels *= 255 / full_scale
    return Image.fromarray(levels.clip(0, out=levels).round(out=levels).astype(np.uint8))
