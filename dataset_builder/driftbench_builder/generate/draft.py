"""From a seed and what was made for it to its four rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from driftbench_core.data.rows import CATEGORIES, ImageEvidence, Row, TextEvidence, label_of

from ..sources.seeds import Seed


@dataclass(eq=False)
class Draft:
    """Parts by their letters in a category's name: captions OT, DT, FT and images OI, DI, FI."""

    seed: Seed
    captions: dict[str, str]
    images: dict[str, str] = field(default_factory=dict)  # cache keys of the generated ones
    text_evidence: dict[str, list[TextEvidence]] = field(default_factory=dict)
    image_evidence: dict[str, list[ImageEvidence]] = field(default_factory=dict)
    poison: Sequence[str] = ()

    @property
    def rewrite(self) -> str:
        return "DT" if self.seed.row.label == "real" else "FT"

    @property
    def drawings(self) -> tuple[str, ...]:
        return ("DI",) if self.seed.row.label == "real" else ("DI", "FI")

    @property
    def categories(self) -> list[str]:
        return [category for category in CATEGORIES if label_of(category) == self.seed.row.label]

    def rows(self, image_of: Callable[["Draft", str], bytes], made_by: dict[str, str]) -> Iterator[Row]:
        """Evidence follows its image or its caption."""
        original = self.seed.row
        for category in self.categories:
            _, image, text = category.split("_")
            poison = self.poison if image == "DI" and text == "OT" else ()
            yield replace(
                original,
                category=category,
                caption=self.captions[text],
                image=image_of(self, image),
                image_evidence=self.image_evidence[image],
                text_evidence=self.text_evidence[text],
                poison=poison,
                provenance={
                    "text": made_by.get(text) or original.provenance["text"],
                    "image": made_by.get(image) or original.provenance["image"],
                    "evidence": made_by["evidence"],
                    "poison": made_by["poison"] if poison else None,
                },
            )
