"""Synthetic datasets with the release's shape: twin articles of eight rows, five images and three captions."""

import json
import random
from importlib.resources import files
from itertools import accumulate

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


def jpeg(name, size, length=90_000):
    """Encode a photo at the quality that comes nearest to `length` bytes. A large photo gets a sensor's noise."""
    photo = images.decode((files("skimage") / "data" / name).read_bytes()).resize(size, Image.Resampling.BICUBIC)
    if length > 1_000_000:
        photo = Image.blend(photo, Image.effect_noise(size, 60).convert("RGB"), 0.1)
    encoded = (images.encode(photo, quality=quality) for quality in range(60, 98))
    return min(encoded, key=lambda data: abs(len(data) - length))


def rows(count, size, length):
    photos = [jpeg(name, size, length) for name in PHOTOS] if size else None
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
                photos and photos[place] + article.encode(),  # bytes after the end make each file distinct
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


def dataset(folder, count, size=(800, 600), length=90_000):
    write(rows(count, size, length), About(name=f"synthetic-{count}", source="generated"), folder)
    return folder


def seeds(folder, count):
    """Write a pairs file. A search's work depends on what matches, so photos differ and words follow Zipf's law."""
    folder.mkdir()
    draw, listed = random.Random(0), []
    weights = list(accumulate(1 / rank for rank in range(20, 30_020)))  # the commonest are stop words

    def text(words):
        return " ".join(f"word{number}" for number in draw.choices(range(30_000), cum_weights=weights, k=words))

    for number in range(count):
        Image.frombytes("RGB", (8, 6), draw.randbytes(144)).resize((160, 120)).save(folder / f"{number}.jpg")
        caption = listed[-1]["caption"] if number % 2 else text(18)
        evidence = {"image_evidence": [text(11) for _ in range(5)], "text_evidence": [text(30) for _ in range(4)]}
        post = {"article_id": number // 2, "label": ["real", "fake"][number % 2], "image": f"{number}.jpg"}
        listed.append(post | {"caption": caption} | evidence)
    (folder / "pairs.json").write_text(json.dumps(listed))
    return folder / "pairs.json"
