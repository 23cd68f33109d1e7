"""A seed with the captions, images and evidence generated for it, from which its four rows are made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from driftbench_core.data.rows import CATEGORIES, ImageEvidence, Row, TextEvidence, label_of

from ..sources.seeds import Seed


@dataclass(eq=False)
class Draft:
    """A seed's parts, by their letters in a category's name: captions OT, DT, FT and images OI, DI, FI."""

    seed: Seed
    captions: dict[str, str]
    images: dict[str, str] = field(default_factory=dict)  # cache keys of the generated ones
    text_evidence: dict[str, list[TextEvidence]] = field(default_factory=dict)
    image_evidence: dict[str, list[ImageEvidence]] = field(default_factory=dict)
    own_evidence: set[str] = field(default_factory=set)  # of OI and OT, those that keep the seed's evidence

    @property
    def rewrite_kind(self) -> str:
        return "DT" if self.seed.row.label == "real" else "FT"

    @property
    def generated_image_kinds(self) -> tuple[str, ...]:
        return ("DI",) if self.seed.row.label == "real" else ("DI", "FI")

    @property
    def categories(self) -> list[str]:
        return [category for category in CATEGORIES if label_of(category) == self.seed.row.label]

    def rows(self, image_of: Callable[[Draft, str], bytes], made_by: dict[str, str]) -> Iterator[Row]:
        """Make the four rows. Each gets the image evidence of its image and the text evidence of its caption."""
        original = self.seed.row
        for category in self.categories:
            _, image, text = category.split("_")
            poison = original.poison if image == "DI" and text == "OT" else ()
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
                    "evidence": self._evidence_source(image, text, made_by["evidence"]),
                    "poison": original.provenance.get("poison") if poison else None,
                },
            )

    def _evidence_source(self, image: str, text: str, retriever: str) -> str:
        by_image, by_text = ("the pairs file" if kind in self.own_evidence else retriever for kind in (image, text))
        return by_image if by_image == by_text else f"{by_image} for the image, {by_text} for the caption"
