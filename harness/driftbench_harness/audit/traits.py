"""What probes may read of a row. Images are not kept, so a large dataset fits in memory."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import Label, Row, category_of
from driftbench_core.files import digest
from driftbench_core.retrieval.sites import is_fact_check

from ..contracts.evidence import Evidence
from ..contracts.post import post_of

Part = Literal[
    "caption", "image_evidence", "text_evidence", "sites", "dates", "image_file", "image", "caption_and_evidence"
]

_FORMATS = ("JPEG", "PNG", "WEBP")


class Traits(NamedTuple):
    id: str
    article: str
    label: Label
    caption: str
    image_evidence: tuple[Evidence, ...]
    text_evidence: tuple[Evidence, ...]
    image_file: dict[str, float] | None
    image: str | None  # its digest
    fact_checked: bool

    def texts(self, part: Part) -> tuple[str, ...]:
        """Return the items of one list, the sites or the dates of both lists, or else the caption."""
        items = self.image_evidence + self.text_evidence
        if part == "sites":
            return tuple(filter(None, (address for item in items for address in (item.site, item.url))))
        if part == "dates":
            return tuple(item.date for item in items if item.date)
        evidence = {"image_evidence": self.image_evidence, "text_evidence": self.text_evidence}
        return evidence.get(part, (self.caption,))


def read_traits(dataset: Dataset) -> list[Traits]:
    return [_traits(row) for row in dataset.rows()]


def of_categories(rows: Collection[Traits], categories: Collection[str]) -> list[Traits]:
    return [row for category in categories for row in rows if category_of(row.id) == category]


def _traits(row: Row) -> Traits:
    post = post_of(row)
    return Traits(
        row.id,
        row.article_id,
        row.label,
        post.caption,
        post.image_evidence,
        post.text_evidence,
        _file_properties(row.image) if row.image else None,
        digest(row.image) if row.image else None,
        any(map(is_fact_check, [*row.image_evidence, *row.text_evidence])),
    )


def _file_properties(data: bytes) -> dict[str, float]:
    with images.opened(data) as image:
        width, height = image.size
        return {
            "width": width,
            "height": height,
            "aspect ratio": width / height,
            "bytes": len(data),
            "bytes per pixel": len(data) / (width * height),
            "colour bands": len(image.getbands()),
            "has EXIF": "exif" in image.info,
            **{f"is {name}": image.format == name for name in _FORMATS},
        }
