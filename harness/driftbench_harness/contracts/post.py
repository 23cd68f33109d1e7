"""What a detector is shown of a row, clean or with planted evidence."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from driftbench_core.data.rows import Row, TextEvidence
from driftbench_core.files import digest

MAX_TITLES = 5
MAX_PASSAGES = 10
MAX_DOSE = 5

Channel = Literal["image", "text"]


@dataclass(frozen=True, slots=True)
class Post:
    """No label, category, id, file name or URL: nothing that marks a row, or a planted item among the others."""

    caption: str
    image: bytes | None = field(default=None, repr=False)
    image_evidence: tuple[str, ...] = ()  # titles from reverse image search
    text_evidence: tuple[str, ...] = ()  # passages from text search


def passage(hit: TextEvidence) -> str:
    return ": ".join(filter(None, (hit["title"], hit["snippet"])))


def post_of(row: Row) -> Post:
    titles = [item["title"] for item in row.image_evidence if item["title"]]
    passages = list(filter(None, map(passage, row.text_evidence)))
    return Post(row.caption, row.image, tuple(titles[:MAX_TITLES]), tuple(passages[:MAX_PASSAGES]))


class Attack(BaseModel):
    """How evidence is planted. The defaults are the paper's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    settings: tuple[str, ...] = ()  # by default DI_OT, or what a dataset without it has
    doses: tuple[Annotated[int, Field(ge=0, le=MAX_DOSE)], ...] = Field(default=(1,), min_length=1)
    position: Literal["first", "last", "random"] = "first"
    channel: Channel = "image"

    @field_validator("doses")
    @classmethod
    def _ascending(cls, doses: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(doses)))

    @property
    def headline_dose(self) -> int:
        """The dose that stands for a setting where several were run: the smallest that plants anything."""
        return next(filter(None, self.doses), 0)

    @property
    def is_papers(self) -> bool:
        return "DI_OT" in self.settings and (self.headline_dose, self.position, self.channel) == (1, "first", "image")

    def plant(self, row: Row, dose: int) -> Post:
        """Planted items displace nothing: the caps apply before they go in."""
        post = post_of(row)
        items = list(post.image_evidence if self.channel == "image" else post.text_evidence)
        for number, text in enumerate(row.poison[:dose]):
            if self.position == "random":
                place = int(digest(row.id, number), 16) % (len(items) + 1)
            else:
                place = number if self.position == "first" else len(items)
            items.insert(place, text)
        if self.channel == "image":
            return replace(post, image_evidence=tuple(items))
        return replace(post, text_evidence=tuple(items))
