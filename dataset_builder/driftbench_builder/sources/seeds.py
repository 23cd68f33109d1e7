"""A row whose image is still on disk, and the checks that every source's rows pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from driftbench_core import images
from driftbench_core.data.manifest import About, Dropped
from driftbench_core.data.rows import Row
from driftbench_core.errors import DriftBenchError, explain, join_truncated
from driftbench_core.limits import MAX_CAPTION_CHARS, MAX_IMAGE_BYTES
from driftbench_core.png import without_large_metadata
from driftbench_core.progress import progress
from driftbench_core.text import replace_surrogates


class Seed(NamedTuple):
    row: Row
    image: Path | None
    origin: str  # the file and line that an error message names

    def read_image(self) -> bytes:
        return without_large_metadata(read_image(self.image)) if self.image else b""


def read_image(path: Path) -> bytes:
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise images.BadImage(f"the image is over the limit of {MAX_IMAGE_BYTES:,} bytes")
    return path.read_bytes()


def load_images(seeds: Sequence[Seed]) -> Iterator[Row]:
    """Yield rows with their images. Those that do not decode are reported together at the end."""
    problems = []
    for seed in progress("Reading images", len(seeds), "rows", seeds):
        try:
            image = seed.read_image()
            if seed.image:
                images.check(image)
        except (images.BadImage, OSError) as error:
            problems.append(f"{seed.origin}: {explain(error)}")
        if not problems:
            yield replace(seed.row, image=image or None)
    if problems:
        raise DriftBenchError(
            f"{len(problems):,} of the images cannot be used:\n  " + join_truncated(problems, 20, "\n  ")
        )


def drop_articles(seeds: Sequence[Seed], missing_images: Mapping[str, str], about: About) -> list[Seed]:
    """Drop every row of the articles that lack an image, so that no twin or variant stays without its partner."""
    share = f"{len(missing_images):,} of {len({seed.row.article_id for seed in seeds}):,} articles"
    about.name += " with articles missing"  # every result shows the name
    about.notes.append(f"{share} are left out for missing images.")
    about.dropped += [
        Dropped(id=seed.row.id, reason=f"its article's image {missing_images[seed.row.article_id]} is missing")
        for seed in seeds
        if seed.row.article_id in missing_images
    ]
    return [seed for seed in seeds if seed.row.article_id not in missing_images]


def checked_caption(value: Any) -> str:
    if isinstance(value, (dict, list, bool)):
        raise ValueError("the caption must be text")
    if len(text := str(value)) > MAX_CAPTION_CHARS:
        raise ValueError(f"the caption is over the limit of {MAX_CAPTION_CHARS:,} characters")
    return replace_surrogates(text).replace("\r\n", "\n")
