"""`build pairs`: a user's own labelled pairs, as the two original categories."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from driftbench_core.data.manifest import About, Manifest
from driftbench_core.data.rows import ORIGINALS, ImageEvidence, Label, Row, TextEvidence
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import digest
from driftbench_core.inputs.labels import LabelNames
from driftbench_core.inputs.records import identifier, image_path, read_records, report
from driftbench_core.retrieval.sites import is_fact_check

from ..output.writer import check_target, write
from . import list_cells, verite
from .seeds import Seed, checked_caption, load_images, read_image

_COLUMNS = {
    "caption": (),
    "image": ("image_path", "image_file"),
    "label": (),
    "article_id": (),
    "image_id": (),
    "image_evidence": ("evidence",),
    "text_evidence": (),
    "poison": (
        "poisons",
        "poison_text",
        "poison_texts",
        "planted",
        "planted_text",
        "planted_texts",
        "planted_evidence",
    ),
}


def build_pairs(
    path: Path,
    out: Path,
    *,
    labels: Mapping[str, str] | None = None,
    no_images: bool = False,
    drop_fact_checks: bool = False,
    overwrite: bool = False,
) -> Manifest:
    check_target(out, "pairs", overwrite)
    rows = load_images(read_pairs(path, labels, no_images=no_images))
    name = f"pairs:{path.stem} without fact checks" if drop_fact_checks else f"pairs:{path.stem}"
    about = About(name=name, source="pairs", recipe={"file": path.name, "drop_fact_checks": drop_fact_checks})
    return write(map(_without_fact_checks, rows) if drop_fact_checks else rows, about, out, overwrite=overwrite)


def _without_fact_checks(row: Row) -> Row:
    return replace(
        row,
        image_evidence=[item for item in row.image_evidence if not is_fact_check(item)],
        text_evidence=[item for item in row.text_evidence if not is_fact_check(item)],
    )


def read_pairs(
    path: Path, labels: Mapping[str, str] | None = None, *, no_images: bool = False, unlabelled: Label | None = None
) -> list[Seed]:
    """The file's rows in dataset order. `unlabelled` is the label of all rows, if none of them has one."""
    names = LabelNames(labels)
    required = ["caption"] if no_images else ["caption", "image"]
    records = read_records(path, _COLUMNS, required if unlabelled else [*required, "label"], verbatim=["label"])
    if not unlabelled or any("label" in record.fields for record in records):
        required.append("label")
    is_verite = verite.has_its_labels([record.fields.get("label") for record in records], names)
    if is_verite:
        names = LabelNames({**(labels or {}), "true": "real"})
    seeds: list[Seed] = []
    places: dict[str, str] = {}
    problems = []
    for place, fields in records:
        try:
            if absent := [name for name in required if name not in fields]:
                raise ValueError(f"no {' and no '.join(absent)}")
            image = None if no_images else image_path(path, fields["image"], confined=False)
            row = _row(fields, ORIGINALS[names.read(fields.get("label", unlabelled))], image)
            has_ids = fields.keys() & {"article_id", "image_id"}
            # Ids made from content are equal only for the same post, which cannot have two labels.
            identity = row.key if image and not has_ids else row.id
            if is_verite and "article_id" not in fields:
                row = verite.under_its_article(row, fields)
            if first := places.get(identity) or places.get(row.id):
                raise ValueError(f"the same pair or the same ids as {first}")
            places[identity] = places[row.id] = place
            seeds.append(Seed(row, image, f"{path}, {place}"))
        except (ValueError, OSError, DriftBenchError) as error:
            problems.append(f"{place}: {explain(error)}")
    report(path, problems)
    return sorted(seeds, key=lambda seed: seed.row.key)


def _row(fields: dict[str, Any], category: str, image: Path | None) -> Row:
    caption = checked_caption(fields["caption"])
    image_id = fields.get("image_id")
    if image_id is None:
        image_id = digest(read_image(image) if image else fields.get("image", ""))[:16]
    from_images = list_cells.evidence(fields, "image_evidence", ("title", "source", "url"))
    from_text = list_cells.evidence(fields, "text_evidence", ("query", "title", "snippet", "url"))
    poison = list_cells.planted_texts(fields)
    own = "the pairs file"
    return Row(
        category,
        identifier(fields.get("article_id", digest(caption)[:16])),
        identifier(image_id),
        caption,
        image_evidence=cast(list[ImageEvidence], from_images),
        text_evidence=cast(list[TextEvidence], from_text),
        poison=poison,
        provenance={"text": own, "image": own if image else None, "evidence": own, "poison": own if poison else None},
    )
