"""`build release`: the authors' benchmark."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from driftbench_core.calls.cache import cache_folder
from driftbench_core.data.manifest import About, Manifest
from driftbench_core.data.rows import Row
from driftbench_core.errors import DriftBenchError, join_truncated

from ...output.writer import check_target, write
from ..seeds import Seed, drop_articles, load_images
from . import download, image_files
from .row_files import read_rows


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
    entries = sorted(read_rows(source or download.fetch_rows(downloads), about), key=lambda entry: entry[0].key)
    if no_images:
        _note_missing_poison([row for row, _ in entries], about)
        return write((row for row, _ in entries), about, out, overwrite=overwrite)

    downloads.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=downloads) as scratch:
        wanted = {(folder.lower(), row.key) for row, folder in entries}
        # With --from and no --images, images are looked for in that folder, so nothing is downloaded.
        places = images or [source or download.fetch_images(downloads / "images", cookies)]
        paths, near_names = image_files.locate(places, wanted, Path(scratch))
        if near_names:
            about.notes.append(
                f"Images came from folders named a little unlike the rows' own: {join_truncated(near_names)}."
            )
        seeds = [Seed(row, paths.get((folder.lower(), row.key)), f"{folder}/{row.key}.jpg") for row, folder in entries]
        if len(paths) < len(wanted):
            seeds = _complete_articles(seeds, about, skip_missing_images)
        _note_missing_poison([seed.row for seed in seeds], about)
        return write(load_images(seeds), about, out, overwrite=overwrite)


def _complete_articles(seeds: Sequence[Seed], about: About, is_allowed: bool) -> list[Seed]:
    missing = list(dict.fromkeys(seed.origin for seed in seeds if not seed.image))
    lacking = {seed.row.article_id: seed.origin for seed in seeds if not seed.image}
    articles = len({seed.row.article_id for seed in seeds})
    if not is_allowed or len(lacking) == articles:
        share = f"{len(lacking):,} of {articles:,} articles"
        offer = f" --skip-missing-images builds without the {share} that lack one." if len(lacking) < articles else ""
        raise DriftBenchError(
            f"{len(missing):,} of {len({seed.origin for seed in seeds}):,} images are missing: "
            f"{join_truncated(missing, 3)}. "
            f"Get them from https://drive.google.com/drive/folders/{download.DRIVE_FOLDER} and name the folder or "
            f"archives with --images, or build a text-only benchmark with --no-images.{offer}"
        )
    return drop_articles(seeds, lacking, about)


def _note_missing_poison(rows: Sequence[Row], about: About) -> None:
    for category in download.POISON_FILES:
        if lacking := sum(1 for row in rows if row.category == category and not row.poison):
            about.notes.append(f"{lacking:,} {category} rows have no planted text; `driftbench build poison` adds it.")
