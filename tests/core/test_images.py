import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.images import BadImage, ImageLimits
from helpers import SHARED, needs_shared, picture


def sent(data, limits=None):
    limits = limits or ImageLimits()
    return Image.open(io.BytesIO(images.sendable(data, limits)[0]))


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


def png_with(kind, size, count=1):
    info = PngImagePlugin.PngInfo()
    for number in range(count):
        add = info.add_itxt if kind == "iTXt" else info.add_text
        add(f"note{number}", "x" * size, zip=kind != "tEXt")
    return picture(kind="PNG", **{"icc_profile": bytes(size)} if kind == "iCCP" else {"pnginfo": info})


@pytest.mark.parametrize(
    ("kind", "size", "count"),
    [("zTXt", 3_000_000, 1), ("iTXt", 3_000_000, 1), ("iCCP", 3_000_000, 1), ("zTXt", 10**6, 70)],
)
def test_a_png_with_large_metadata_builds_and_opens_in_stock_pillow(cli, kind, size, count):
    Path("a.png").write_bytes(data := png_with(kind, size, count))
    Path("p.csv").write_text("caption,image,label\nA,a.png,real")
    cli("build", "pairs", "p.csv")
    (row,) = Dataset().rows()
    assert Image.open(io.BytesIO(row.image)).getpixel((0, 0)) == (255, 0, 0)
    assert sent(data).size == (32, 24)


@pytest.mark.parametrize(("kind", "size"), [("zTXt", 2**20), ("iTXt", 2**20), ("iCCP", 2**20), ("tEXt", 3_000_000)])
def test_metadata_that_pillow_takes_stays(kind, size):
    data = png_with(kind, size)
    assert images.sendable(data, ImageLimits()) == (data, "image/png")


def test_a_png_with_large_xmp():
    (info := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", f"<x>{'<edit/>' * 400_000}</x>", zip=True)
    assert images.decode(picture(kind="PNG", pnginfo=info)).size == (32, 24)


@needs_shared
def test_the_reference_png_with_large_xmp():
    assert images.decode((SHARED / "files/large_metadata.png").read_bytes()).size == (64, 48)


def test_large_images_take_turns(monkeypatch):
    monkeypatch.setattr(images, "_LARGE_PIXELS", 100)
    at_work, counts = [], []

    def slow_encode(image):
        at_work.append(image)
        counts.append(len(at_work))
        time.sleep(0.05)
        at_work.pop()
        return b""

    monkeypatch.setattr(images, "encode", slow_encode)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(images.fit, [picture()] * 6, [ImageLimits()] * 6))
    assert counts == [1] * 6


def test_only_a_huge_picture_shrinks_for_a_model():
    assert images.decode_for_model(picture()) == images.decode(picture())
    assert images.decode_for_model(picture(0, (10_000, 2500), "PNG", "1")).size == (8000, 2000)
