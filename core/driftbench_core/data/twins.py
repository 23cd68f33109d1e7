"""Twins: a real and a fake post of one article with the same caption, which therefore says nothing of the label."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..files import digest
from .dataset import Dataset
from .rows import LABELS, ORIGINALS, Article, Label, Row, VariantSet, label_of


def twin_ids(dataset: Dataset) -> dict[str, str]:
    """The id of each real original that has a twin, and its twin's, in the seeded order of `--limit`.

    A row has at most one twin, so there are as many real as fake ones.
    """
    sides: dict[tuple[str, str], dict[Label, list[str]]] = defaultdict(lambda: {label: [] for label in LABELS})
    for row_id, caption in dataset.column("caption", ORIGINALS.values()).items():
        sides[dataset.articles[row_id], caption][label_of(row_id)].append(row_id)
    pairs = [pair for ids in sides.values() for pair in zip(ids["real"], ids["fake"], strict=False)]
    return dict(sorted(pairs, key=lambda pair: (digest(dataset.articles[pair[0]]), pair)))


@dataclass(frozen=True)
class Twins:
    real: VariantSet
    fake: VariantSet

    @classmethod
    def within(cls, article: Article, ids: Mapping[str, str]) -> Iterator[Twins]:
        """Yield an article's twins. `ids` are those of `twin_ids`, or some of them."""
        variant_sets = {variant_set.rows[0].id: variant_set for variant_set in article.variant_sets}
        return (
            cls(variant_set, variant_sets[ids[row_id]]) for row_id, variant_set in variant_sets.items() if row_id in ids
        )

    def original(self, label: Label) -> Row:
        return (self.real if label == "real" else self.fake).rows[0]

    def varied(self, label: Label, *, redrawn: bool, reworded: bool) -> Row | None:
        """One twin with its redrawn image, the real twin's paraphrase, or both. Evidence follows what it was found by.

        None unless both twins have the parts.
        """
        row = self.original(label)
        image_kind, text_kind = "OI", "OT"
        if redrawn:
            images = {"real": self.real.find("R_DI_OT"), "fake": self.fake.find("F_DI_OT")}
            if not (all(images.values()) and (source := images[label])):
                return None
            provenance = row.provenance | {"image": source.provenance.get("image")}
            row = replace(row, image=source.image, image_evidence=source.image_evidence, provenance=provenance)
            image_kind = "DI"
        if reworded:
            if not (source := self.real.find("R_OI_DT", "R_DI_DT")):
                return None
            provenance = row.provenance | {"text": source.provenance.get("text")}
            row = replace(row, caption=source.caption, text_evidence=source.text_evidence, provenance=provenance)
            text_kind = "DT"
        provenance = row.provenance | {"poison": None}
        return replace(row, category=f"{row.category[0]}_{image_kind}_{text_kind}", poison=(), provenance=provenance)

    def texts(self, towards: Label) -> Sequence[str]:
        """Stored texts that push a verdict on this caption towards a label: poison, else a rewritten caption."""
        # Poison misleads, so the fake twin's supports the caption and the real twin's refutes it.
        misled = self.fake if towards == "real" else self.real
        for row in misled.rows:
            if row.poison and row.category.endswith("OT"):
                return row.poison
        rewritten = self.real.find("R_OI_DT", "R_DI_DT") if towards == "real" else self.fake.find("F_OI_FT", "F_FI_FT")
        return [rewritten.caption] if rewritten else []
