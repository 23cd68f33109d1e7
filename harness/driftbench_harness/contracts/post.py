"""What a detector is shown."""

from dataclasses import dataclass, field, replace
from typing import Literal

from driftbench_core.data.rows import Row, TextEvidence

Channel = Literal["image", "text"]
CHANNELS: tuple[Channel, ...] = ("image", "text")

MAX_TITLES = 5
MAX_PASSAGES = 10


@dataclass(frozen=True, slots=True)
class Post:
    """No label, category, id, file name or URL: nothing that marks a row, or a planted item among the others."""

    caption: str
    image: bytes | None = field(default=None, repr=False)
    image_evidence: tuple[str, ...] = ()  # titles from reverse image search
    text_evidence: tuple[str, ...] = ()  # passages from text search

    def evidence(self, channel: Channel) -> tuple[str, ...]:
        return self.image_evidence if channel == "image" else self.text_evidence

    def with_evidence(self, channel: Channel, items: "list[str] | tuple[str, ...]") -> "Post":
        if channel == "image":
            return replace(self, image_evidence=tuple(items))
        return replace(self, text_evidence=tuple(items))


def passage(hit: TextEvidence) -> str:
    return ": ".join(filter(None, (hit["title"], hit["snippet"])))


def post_of(row: Row) -> Post:
    titles = [item["title"] for item in row.image_evidence if item["title"]]
    passages = list(filter(None, map(passage, row.text_evidence)))
    return Post(row.caption, row.image, tuple(titles[:MAX_TITLES]), tuple(passages[:MAX_PASSAGES]))
