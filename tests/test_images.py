import io
import os

import numpy as np
import pytest
from PIL import Image

from driftbench_core import images
from driftbench_core.images import BadImage, ImageLimits
from helpers import picture


def sent(data, limits=None):
    limits = limits or ImageLimits()
    return Image.open(io.BytesIO(data if images.acceptable_type(data, limits) else images.fit(data, limits)))


@pytest.mark.parametrize(("kind", "media"), [("JPEG", "image/jpeg"), ("PNG", "image/png"), ("WEBP", "image/webp")])
def test_plain_files_go_as_they_are(kind, media):
    assert images.acceptable_type(picture(kind=kind), ImageLimits()) == media


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (picture((0, 255, 255, 0), mode="CMYK"), (255, 0, 0)),
        (picture((0, 0, 0, 0), mode="RGBA", kind="PNG"), (255, 255, 255)),
        (picture((0, 0), mode="LA", kind="PNG"), (255, 255, 255)),
        (picture(0, mode="P", kind="GIF", transparency=0), (255, 255, 255)),
        (picture(32768, mode="I;16", kind="PNG"), (128, 128, 128)),
        (picture(0.5, mode="F", kind="TIFF"), (128, 128, 128)),
        (picture("blue", kind="BMP"), (0, 0, 255)),
    ],
    ids=["cmyk", "alpha", "grey-alpha", "palette", "16-bit", "float", "bmp"],
)
def test_other_kinds_keep_their_colour(data, colour):
    image = sent(data)
    assert (image.format, image.mode) == ("JPEG", "RGB")
    assert image.getpixel((5, 5)) == pytest.approx(colour, abs=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_rotated_photos_arrive_upright(kind):
    stored = Image.new("RGB", (40, 20), "blue")
    stored.paste("red", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(buffer := io.BytesIO(), kind, exif=exif)
    image = sent(buffer.getvalue())
    assert image.size == (20, 40)
    assert np.argmax(image.getpixel((10, 5))) == 0


def test_provider_limits_are_met():
    noise = images.encode(Image.frombytes("RGB", (600, 300), os.urandom(540_000)), "PNG")
    small = images.fit(noise, ImageLimits(max_bytes=20_000))
    assert len(small) <= 20_000
    assert sent(picture(size=(900, 300)), ImageLimits(max_side=300)).size == (300, 100)
    assert sent(picture(size=(4000, 2)), ImageLimits(min_side=11, max_ratio=200)).size == (4000, 20)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"<html>", "not an image"),
        (picture(size=(400, 400))[:900], "damaged"),
        (picture(0, (13000, 13000), "PNG", "1"), "pixels"),
    ],
    ids=["html", "cut", "huge"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_images_name_the_cause(data, cause):
    with pytest.raises(BadImage, match=cause):
        images.check(data)
