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
from driftbench_core.inputs.records import MissingImage, identifier, image_path, read_records, report
from driftbench_core.retrieval.sites import is_fact_check
from driftbench_core.text import single_line

from ..output.writer import check_target, write
from . import list_cells, verite
from .repeats import ListedRow, drop_repeats
from .seeds import Seed, checked_caption, drop_articles, load_images, read_image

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
_NO_IMAGE_ID = digest("")[:16]
_NO_IMAGES = "no image was found: paths start at this file's folder, and `build pairs --no-images` needs none"


def build_pairs(
    path: Path,
    out: Path,
    *,
    name: str | None = None,
    drop_fact_checks: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Manifest:
    """Write the file as a dataset. `options` are those of `read_pairs`."""
    check_target(out, "pairs", overwrite)
    recipe = {"file": path.name, "drop_fact_checks": drop_fact_checks}
    default_name = f"pairs:{path.stem} without fact checks" if drop_fact_checks else f"pairs:{path.stem}"
    about = About(name=default_name, source="pairs", recipe=recipe)
    rows = load_images(read_pairs(path, about=about, **options))
    about.name = single_line(name or "") or about.name
    return write(map(_without_fact_checks, rows) if drop_fact_checks else rows, about, out, overwrite=overwrite)


def _without_fact_checks(row: Row) -> Row:
    return replace(
        row,
        image_evidence=[item for item in row.image_evidence if not is_fact_check(item)],
        text_evidence=[item for item in row.text_evidence if not is_fact_check(item)],
    )


def read_pairs(
    path: Path,
    labels: Mapping[str, str] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    no_images: bool = False,
    skip_missing_images: bool = False,
    unlabelled: Label | None = None,
    about: About | None = None,
) -> list[Seed]:
    """Read the file's rows in dataset order, and note in `about` how they were read and which were dropped.

    `unlabelled` is the label of all rows, if none of them has one.
    """
    about, names = about or About(name=path.stem, source="pairs"), LabelNames(labels)
    about.recipe |= ({"columns": columns} if columns else {}) | ({"encoding": encoding} if encoding != "utf-8" else {})
    required = ["caption", *([] if no_images else ["image"]), *([] if unlabelled else ["label"])]
    records = read_records(path, _COLUMNS, required, verbatim=["label"], renamed=columns or {}, encoding=encoding)
    is_labelled = not unlabelled or any("label" in record.fields for record in records)
    is_verite = verite.is_verite([record.fields.get("label") for record in records], names)
    if is_verite:
        names = LabelNames({**(labels or {}), "true": "real"})
    listed, problems, missing = [], [], []
    for place, fields in records:
        try:
            if "caption" not in fields or (is_labelled and "label" not in fields):
                raise ValueError("no label" if "caption" in fields else "no caption")
            try:
                image = None if no_images else image_path(path, fields.get("image"), confined=False)
            except MissingImage as error:
                image = None
                missing.append(f"{place}: {error}")
            image_hash = digest(read_image(image) if image else fields["image"])[:16] if "image" in fields else None
            row = _row(fields, ORIGINALS[names.read(fields.get("label", unlabelled))], image, image_hash)
            if is_verite and "article_id" not in fields:
                row = verite.with_article_id(row, fields)
            image_key = image_hash or (row.image_id if "image_id" in fields else None)
            listed.append(ListedRow(place, Seed(row, image, f"{path}, {place}"), image_key))
        except (ValueError, OSError, DriftBenchError) as error:
            problems.append(f"{place}: {explain(error)}")
    if len(missing) == len(records):
        report(path, missing + problems, _NO_IMAGES)
    elif missing and not skip_missing_images:
        report(path, missing + problems, "--skip-missing-images leaves out every article that lacks an image")
    report(path, problems)
    if missing:
        lacking = {entry.seed.row.article_id: f"on {entry.place}" for entry in listed if not entry.seed.image}
        if not drop_articles([entry.seed for entry in listed], lacking, about):
            report(path, missing, "every article lacks an image, so --skip-missing-images would leave none")
        listed = [entry for entry in listed if entry.seed.row.article_id not in lacking]
    return sorted(drop_repeats(path, listed, about), key=lambda seed: seed.row.key)


def _row(fields: dict[str, Any], category: str, image: Path | None, image_hash: str | None) -> Row:
    caption = checked_caption(fields["caption"])
    from_images = list_cells.evidence(fields, "image_evidence", ("title", "source", "url"))
    from_text = list_cells.evidence(fields, "text_evidence", ("query", "title", "snippet", "url"))
    poison = list_cells.planted_texts(fields)
    source = "the pairs file"
    return Row(
        category,
        identifier(fields.get("article_id", digest(caption)[:16])),
        identifier(fields.get("image_id", image_hash or _NO_IMAGE_ID)),
        caption,
        image_evidence=cast(list[ImageEvidence], from_images),
        text_evidence=cast(list[TextEvidence], from_text),
        poison=poison,
        provenance={
            "text": source,
            "image": source if image else None,
            "evidence": source,
            "poison": source if poison else None,
        },
    )
