"""The taxonomy, and one row of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

Label = Literal["real", "fake"]
LABELS: tuple[Label, Label] = ("real", "fake")

CATEGORIES = {
    "R_OI_OT": "real: original image, original caption",
    "R_DI_OT": "real: redrawn image, original caption",
    "R_OI_DT": "real: original image, paraphrased caption",
    "R_DI_DT": "real: redrawn image, paraphrased caption",
    "F_OI_OT": "fake: original image, out of context",
    "F_DI_OT": "fake: redrawn image, out of context",
    "F_OI_FT": "fake: original image, fabricated caption",
    "F_FI_FT": "fake: image drawn from the fabricated caption",
}
ORIGINALS: dict[Label, str] = {"real": "R_OI_OT", "fake": "F_OI_OT"}
CONTROLLED = ("R_DI_OT", "R_OI_DT", "R_DI_DT", "F_DI_OT")  # variants that keep their original's meaning
SETTINGS = {
    "OI_OT": ("R_OI_OT", "F_OI_OT"),
    "DI_OT": ("R_DI_OT", "F_DI_OT"),
    "OI_DT": ("R_OI_DT", "F_OI_FT"),
    "DI_DT": ("R_DI_DT", "F_FI_FT"),
}


def label_of(category_or_id: str) -> Label:
    return "real" if category_or_id[0] == "R" else "fake"


def category_of(row_id: str) -> str:
    return row_id.partition("/")[0]


def seed_of(row_id: str) -> str:
    """The id of the original that a row is or varies."""
    return f"{ORIGINALS[label_of(row_id)]}/{row_id.partition('/')[2]}"


class ImageEvidence(TypedDict):
    title: str | None
    source: str | None
    url: str | None
    date: NotRequired[str | None]


class TextEvidence(TypedDict):
    query: str | None
    title: str | None
    snippet: str | None
    url: str | None
    date: NotRequired[str | None]


@dataclass(frozen=True, slots=True)
class Row:
    category: str
    article_id: str
    image_id: str
    caption: str
    image: bytes | None = field(default=None, repr=False)
    image_evidence: Sequence[ImageEvidence] = ()
    text_evidence: Sequence[TextEvidence] = ()
    poison: Sequence[str] = ()
    provenance: dict[str, str | None] = field(default_factory=dict)  # text, image, evidence, poison

    @property
    def key(self) -> str:
        """The id that an original shares with its variants. Datasets are stored in this order."""
        return f"{self.article_id}_{self.image_id}"

    @property
    def id(self) -> str:
        return f"{self.category}/{self.article_id}_{self.image_id}"

    @property
    def label(self) -> Label:
        return label_of(self.category)

    @property
    def parent_id(self) -> str | None:
        return None if self.category == ORIGINALS[self.label] else seed_of(self.id)


@dataclass(frozen=True, slots=True)
class VariantSet:
    """An original and its variants: the unit that is read, limited and paired."""

    rows: Sequence[Row]

    @property
    def original(self) -> Row | None:
        """The original row, or None in a dataset that lacks the original categories."""
        return self.rows[0] if self.rows[0].parent_id is None else None

    @property
    def variants(self) -> Sequence[Row]:
        return self.rows[1:] if self.original else self.rows

    def find(self, *categories: str) -> Row | None:
        """The row of the first of these categories that it has."""
        return next((row for category in categories for row in self.rows if row.category == category), None)


@dataclass(frozen=True, slots=True)
class Article:
    """One news item with all its rows. They are correlated, so this is the unit of work and of intervals."""

    variant_sets: Sequence[VariantSet]

    @property
    def rows(self) -> list[Row]:
        return [row for variant_set in self.variant_sets for row in variant_set.rows]
