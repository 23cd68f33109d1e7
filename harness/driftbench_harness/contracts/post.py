"""What a detector is shown."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal, cast

from driftbench_core.data.rows import Row, TextEvidence

from .evidence import Evidence, record_of

Channel = Literal["image", "text"]
CHANNELS: tuple[Channel, ...] = ("image", "text")

MAX_TITLES = 5
MAX_PASSAGES = 10


@dataclass(frozen=True, slots=True)
class Post:
    """A caption, an image and their evidence. Nothing on it marks a row, or a planted item among the others."""

    caption: str
    image: bytes | None = field(default=None, repr=False)
    image_evidence: tuple[Evidence, ...] = ()  # titles from reverse image search
    text_evidence: tuple[Evidence, ...] = ()  # passages from text search

    def evidence(self, channel: Channel) -> tuple[Evidence, ...]:
        return self.image_evidence if channel == "image" else self.text_evidence

    def with_evidence(self, channel: Channel, items: Iterable[str]) -> Post:
        """Replace one list. Plain strings become `Evidence` when an attack or a defence hands the post back."""
        evidence = cast("tuple[Evidence, ...]", tuple(items))
        if channel == "image":
            return Post(self.caption, self.image, evidence, self.text_evidence)
        return Post(self.caption, self.image, self.image_evidence, evidence)


def passage(hit: TextEvidence) -> Evidence:
    title, snippet = hit["title"], hit["snippet"]
    text = f"{title}: {snippet}" if title and snippet else title or snippet or ""
    return Evidence(text, title, snippet, hit["url"], None, hit.get("date"))


def post_of(row: Row) -> Post:
    titles = [
        Evidence(title, title, None, hit["url"], hit["source"], hit.get("date"))
        for hit in row.image_evidence
        if (title := hit["title"])
    ]
    passages = list(filter(None, map(passage, row.text_evidence)))
    return Post(row.caption, row.image, tuple(titles[:MAX_TITLES]), tuple(passages[:MAX_PASSAGES]))


def key_of(post: Post) -> Hashable:
    """Identify a post by all that a detector can read. Equal texts may come from different sites."""
    return post, *map(record_of, post.image_evidence + post.text_evidence)
