"""`build release`: the authors' benchmark."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from driftbench_core.calls.cache import cache_folder
from driftbench_core.data.manifest import About, Dropped, Manifest
from driftbench_core.data.rows import CATEGORIES, Row
from driftbench_core.errors import DriftBenchError, some
from driftbench_core.inputs.records import identifier, read_records, report

from ...output.writer import check_target, write
from ..seeds import Seed, checked_caption, load_images
from . import download, evidence
from . import image_files as pictures

_COLUMNS = [
    "article_id",
    "image_id",
    "caption",
    "image_folder",
    "visual_search_evidence",
    "textual_search_evidence",
]
_MADE_BY = {
    "OT": "NewsCLIPpings",
    "DT": "paraphrased by the authors with a GPT-4o model",
    "FT": "fabricated by the authors with a GPT-4o model",
    "OI": "VisualNews",
    "DI": "FLUX.1 Redux [dev], run by the authors",
    "FI": "FLUX.1 [dev], run by the authors",
}


def file_name(category: str) -> str:
    """`R_DI_OT` is `Pristine_D_I_O_T.json`."""
    return f"{'Pristine' if category[0] == 'R' else 'Falsified'}_{'_'.join(category[2:].replace('_', ''))}.json"


def build_release(
    out: Path,
    *,
    source: Path | None = None,
    images: Sequence[Path] = (),
    no_images: bool = False,
    skip_missing_images: bool = False,
    cookies: Path | None = None,
    cache_dir: Path | None = None,
    overwrite: bool = False,
) -> Manifest:
    check_target(out, "release", overwrite)
    downloads = cache_folder(cache_dir) / "release"
    recipe = {"commit": None if source else download.DATA_COMMIT, "blob_ids_checked": source is None}
    about = About(name="release", source="release", recipe=recipe)
    entries = sorted(_read(source or download.fetch_rows(downloads), about), key=lambda entry: entry[0].key)
    if no_images:
        _note_missing_poison([row for row, _ in entries], about)
        return write((row for row, _ in entries), about, out, overwrite=overwrite)

    downloads.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=downloads) as scratch:
        wanted = {(folder.lower(), row.key): f"{folder}/{row.key}.jpg" for row, folder in entries}
        # --from alone stays offline too: the images may lie beside the rows.
        places = images or [source or download.fetch_images(downloads / "images", cookies)]
        found, near_names = pictures.locate(places, wanted, Path(scratch))
        if near_names:
            about.notes.append(f"Images came from folders named a little unlike the rows' own: {some(near_names)}.")
        seeds = [Seed(row, found.get((folder.lower(), row.key)), f"{folder}/{row.key}.jpg") for row, folder in entries]
        if len(found) < len(wanted):
            seeds = _complete_articles(seeds, about, skip_missing_images)
        _note_missing_poison([seed.row for seed in seeds], about)
        return write(load_images(seeds), about, out, overwrite=overwrite)


def _complete_articles(seeds: Sequence[Seed], about: About, is_allowed: bool) -> list[Seed]:
    """An article goes whole, real and fake, so that the classes and the settings still match."""
    missing = list(dict.fromkeys(seed.origin for seed in seeds if not seed.image))
    lacking = {seed.row.article_id: seed.origin for seed in seeds if not seed.image}
    kept = [seed for seed in seeds if seed.row.article_id not in lacking]
    share = f"{len(lacking):,} of {len({seed.row.article_id for seed in seeds}):,} articles"
    if not (is_allowed and kept):
        offer = f" --skip-missing-images builds without the {share} that they belong to." if kept else ""
        raise DriftBenchError(
            f"{len(missing):,} of {len({seed.origin for seed in seeds}):,} images are missing: {some(missing, 3)}. "
            f"Get them from https://drive.google.com/drive/folders/{download.DRIVE_FOLDER} and name the folder or "
            f"archives with --images, or build a text-only benchmark with --no-images.{offer}"
        )
    about.name = "release with articles missing"  # every result shows the name
    about.notes.append(f"Partial release: {share} are left out for missing images.")
    about.dropped += [
        Dropped(id=seed.row.id, reason=f"its article's image {lacking[seed.row.article_id]} is missing")
        for seed in seeds
        if seed.row.article_id in lacking
    ]
    return kept


def _note_missing_poison(rows: Sequence[Row], about: About) -> None:
    for category in download.POISON_FILES:
        if lacking := sum(row.category == category and not row.poison for row in rows):
            about.notes.append(f"{lacking:,} {category} rows have no planted text; `driftbench build poison` adds it.")


def _read(root: Path, about: About) -> Iterator[tuple[Row, str]]:
    """Each row and its image folder. What the files lack goes into `about`."""
    if not root.is_dir():
        raise DriftBenchError(f"There is no folder {root}.")
    data = root / "datas" if (root / "datas").is_dir() else root
    present = [category for category in CATEGORIES if (data / file_name(category)).is_file()]
    if not present:
        raise DriftBenchError(f"{root} holds none of the release's files, such as datas/{file_name('R_OI_OT')}.")
    if absent := [category for category in CATEGORIES if category not in present]:
        about.notes.append(f"Partial release: only {', '.join(present)}. No file for {', '.join(absent)}.")
    for category in present:
        poison = _poison(data.parent if data.name == "datas" else root, category)
        yield from _rows(data / file_name(category), category, poison)


def _rows(path: Path, category: str, poison: dict[str, str]) -> Iterator[tuple[Row, str]]:
    _, image_kind, text_kind = category.split("_")
    made_by = {
        "text": _MADE_BY[text_kind],
        "image": _MADE_BY[image_kind],
        "evidence": "the authors' web searches",
    }
    problems = []
    for place, fields in read_records(path, dict.fromkeys(_COLUMNS, ()), _COLUMNS, name_ignored=False):
        try:
            row = Row(
                category,
                identifier(fields["article_id"]),
                identifier(fields["image_id"]),
                checked_caption(fields["caption"]),
                image_evidence=evidence.image_evidence(fields.get("visual_search_evidence")),
                text_evidence=evidence.text_evidence(fields.get("textual_search_evidence")),
                provenance={**made_by},
            )
            if row.key in poison:
                planted_by = {"poison": "the authors' GPT-4o pollution results"}
                row = replace(row, poison=[poison[row.key]], provenance=row.provenance | planted_by)
            yield row, str(fields["image_folder"]).strip("./").rpartition("/")[2]
        except KeyError as error:
            problems.append(f"{place}: no {error.args[0]}")
        except ValueError as error:
            problems.append(f"{place}: {error}")
    report(path, problems)


def _poison(root: Path, category: str) -> dict[str, str]:
    """The authors put their planted sentence first in each list of titles."""
    if category not in download.POISON_FILES or not (path := root / download.POISON_FILES[category]).is_file():
        return {}
    planted, problems = {}, []
    columns = {"article_id": (), "image_id": (), "visual_search_evidence": ("evidence",)}
    for place, fields in read_records(path, columns, list(columns), name_ignored=False):
        try:
            items = evidence.image_evidence(fields.get("visual_search_evidence"))
            if items and items[0]["title"]:  # their generator writes "" when it fails
                planted[f"{identifier(fields['article_id'])}_{identifier(fields['image_id'])}"] = items[0]["title"]
        except (KeyError, ValueError) as error:
            problems.append(f"{place}: cannot read {error}")
    report(path, problems)
    return planted
