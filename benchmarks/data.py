"""Synthetic datasets with the release's shape: twin articles of eight rows, five images and three captions."""

import random
from importlib.resources import files

from PIL import Image

from driftbench_builder.output.writer import write
from driftbench_core import images
from driftbench_core.data.manifest import About
from driftbench_core.data.rows import CATEGORIES, Row

PHOTOS = ["astronaut.png", "rocket.jpg", "coffee.png", "chelsea.png", "camera.png"]
VOCABULARY = """mayor council storm river bridge school police market festival minister harbour museum protest court
union railway hospital village stadium election opens closes visits warns wins after during near against Monday
London Texas Cairo Lima new old first local national crowd workers students report photo news live the a of in"""
WORDS = VOCABULARY.split()


def jpeg(name, size):
    """About 90 KB at 800 by 600."""
    photo = images.decode((files("skimage") / "data" / name).read_bytes()).resize(size, Image.Resampling.BICUBIC)
    return min(
        (images.encode(photo, quality=quality) for quality in range(60, 98)), key=lambda data: abs(len(data) - 90_000)
    )


def rows(count, size):
    photos = [jpeg(name, size) for name in PHOTOS]
    for number in range(count // 8):
        article = f"{number:07}"

        def text(words, *key, article=article):
            return " ".join(random.Random(str((article, key))).choices(WORDS, k=words)).capitalize()

        for category in CATEGORIES:
            side, image, caption = category.split("_")
            place = ["ROI", "RDI", "FOI", "FDI", "FFI"].index(side + image)
            yield Row(
                category,
                article,
                side + article,
                text(18, caption),
                photos[place] + article.encode(),  # bytes after the end make each file distinct
                [{"title": text(11, place, n), "source": "example.org", "url": None} for n in range(5)],
                [
                    {
                        "query": text(8, caption, n // 2),
                        "title": text(9, caption, n),
                        "snippet": text(25, caption, -n),
                        "url": None,
                    }
                    for n in range(4)
                ],
                [text(14, side)] if category.endswith("DI_OT") else [],
            )


def dataset(folder, count, size=(800, 600)):
    write(rows(count, size), About(name=f"synthetic-{count}", source="generated"), folder)
    return folder
