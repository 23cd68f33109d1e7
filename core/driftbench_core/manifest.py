"""The file that says what a dataset folder holds and how it was made."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from .files import read_stored

MANIFEST = "manifest.json"
Source = Literal["release", "pairs", "generated", "sample"]


class Shard(BaseModel):
    category: str = Field(pattern=r"^[RF]_[ODF]I_[ODF]T$")
    path: str = Field(pattern=r"^data/[\w-]+\.parquet$")  # nothing can point outside the folder
    size: int


class Dropped(BaseModel):
    id: str
    reason: str


class About(BaseModel):
    """What a source says of the rows that it hands to the writer."""

    name: str
    source: Source
    recipe: dict[str, Any] = {}
    notes: list[str] = []
    dropped: list[Dropped] = []
    extends: list[str] = []  # fingerprints of this dataset before poison was added
    audit: dict[str, dict[str, float]] | None = None  # it does not read poison, so adding some keeps it true


class Manifest(About):
    format_version: int = 1
    fingerprint: str
    text_only: bool
    counts: dict[str, int]
    poison: dict[str, int]  # planted items stored per row, by category
    provenance: dict[str, list[str]]
    shards: list[Shard]


def read_manifest(folder: Path) -> Manifest:
    return read_stored(folder / MANIFEST, Manifest)
