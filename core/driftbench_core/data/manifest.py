"""The file that says what a dataset folder holds and how it was made."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..files import read_stored
from .rows import category_of

MANIFEST = "manifest.json"
Source = Literal["release", "pairs", "generated", "sample"]
COMPOSED = {
    "F_OI_DT": "fake: original image, out of context, paraphrased caption",
    "F_DI_DT": "fake: redrawn image, out of context, paraphrased caption",
}
STAND_IN_WARNING = "Generated images come from stand-in, a few Pillow operations, not from a model."
# The audit's keys for probes that read one part of a post. Its `overlap` is a baseline at the task itself.
BLIND_PROBES = {
    "caption_only": "the caption alone",
    "caption_embedding": "the caption's embedding alone",
    "evidence_only": "image-search titles alone",
    "text_evidence_only": "text-search results alone",
    "image_file": "image size and format",
    "image_embedding": "the image's embedding alone",
}


class Shard(BaseModel):
    category: str = Field(pattern=r"^[RF]_[ODF]I_[ODF]T$")
    path: str = Field(pattern=r"^data/[\w-]+\.parquet$")  # nothing can point outside the folder
    size: int


class Dropped(BaseModel):
    id: str
    reason: str


class PoisonCounts(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """How many planted texts each row had."""

    maximum: dict[str, int] = Field(validation_alias="most", serialization_alias="most")  # by category
    fewer: dict[str, int]  # by row id, where a row had fewer

    def of(self, row_id: str) -> int:
        return self.fewer.get(row_id, self.maximum.get(category_of(row_id), 0))


class About(BaseModel):
    """The fields of a manifest that a source supplies. The writer computes the others from the rows."""

    name: str
    source: Source
    recipe: dict[str, Any] = {}
    notes: list[str] = []
    dropped: list[Dropped] = []
    extends: list[str] = []  # fingerprints of this dataset before poison was added
    poison_before: dict[str, PoisonCounts] = {}  # by those fingerprints; release 0.1.0 did not record it
    audit: dict[str, dict[str, float]] | None = None  # the audit ignores poison, so `build poison` keeps its figures


class Manifest(About):
    """A dataset's manifest. Version 1 had no composed configs, and versions 1 and 2 no dates in their evidence."""

    format_version: int = 3
    fingerprint: str
    text_only: bool
    counts: dict[str, int]
    poison: dict[str, int]  # planted items stored per row, by category
    provenance: dict[str, list[str]]
    shards: list[Shard]
    # Reworded fake posts for `load_dataset`, composed from the rows above. They are in no count and no fingerprint.
    composed_counts: dict[str, int] = {}
    composed_shards: list[Shard] = []

    @property
    def all_shards(self) -> list[Shard]:
        return [*self.shards, *self.composed_shards]

    def best_blind(self) -> dict[str, tuple[str, float]]:
        """The key and the accuracy of the best blind probe, for each audited setting in which a probe ran."""
        blind = {
            setting: [(key, figures[key]) for key in BLIND_PROBES if key in figures]
            for setting, figures in (self.audit or {}).items()
        }
        return {setting: max(probes, key=lambda probe: probe[1]) for setting, probes in blind.items() if probes}

    @property
    def stand_in_images(self) -> bool:
        return any(maker.endswith(" by stand-in") for maker in self.provenance.get("image", ()))


def read_manifest(folder: Path) -> Manifest:
    return read_stored(folder / MANIFEST, Manifest)
