"""Write rows as a dataset folder. Every source uses this writer."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from driftbench_cards import dataset_card
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import COMPOSED, MANIFEST, About, Manifest, Source, read_manifest
from driftbench_core.data.rows import CATEGORIES, Row
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, write_text
from driftbench_core.locks import file_lock
from driftbench_core.text import plural

from .composed import composed_rows
from .shards import PROVENANCE, SHARD_NAME, ShardWriter

_LOCK, _STAGING = ".build.lock", ".staging"
_LOCK_SECONDS = 2  # long enough for an audit to write the card, so that it never stops a build


def check_target(out: Path, source: Source, overwrite: bool) -> None:
    """Refuse early, before any download or paid call, what `write` would refuse at the end."""
    if out.exists() and not out.is_dir():
        raise DriftBenchError(f"{out} is a file. Name a folder with --out.")
    if overwrite:
        return
    if (out / MANIFEST).exists():
        if (existing := read_manifest(out)).source not in (source, "sample"):
            raise holds_another_dataset(out, existing)
    elif any(out.glob("[!.]*")) and not (out / _STAGING).exists():
        raise DriftBenchError(f"{out} holds other files. Name another folder with --out, or pass --overwrite.")


def write(rows: Iterable[Row], about: About, out: Path, *, overwrite: bool = False) -> Manifest:
    """Write rows, which come in the order of `Row.key`, as the dataset in `out`.

    Data files are named by content, and the card and the manifest are each swapped in one rename, so a
    reader sees the old dataset or the new one, whenever this stops.
    """
    check_target(out, about.source, overwrite)
    is_new = not out.exists()
    staging = out / _STAGING
    out.mkdir(parents=True, exist_ok=True)
    with _locked(out):
        shutil.rmtree(staging, ignore_errors=True)
        (staging / "data").mkdir(parents=True)
        try:
            manifest = _stage(rows, about, staging)
            if not overwrite and (out / MANIFEST).exists():
                existing = read_manifest(out)
                if existing.fingerprint in (manifest.fingerprint, *about.extends):
                    manifest.audit = existing.audit or manifest.audit  # an audit may have ended since `about` was read
                elif existing.source != "sample":
                    raise holds_another_dataset(out, existing)
            _stage_composed(manifest, staging)
            _publish(manifest, staging, out)
        finally:
            shutil.rmtree(out if is_new and not (out / MANIFEST).exists() else staging)
    return manifest


def record_audit(audit: dict[str, dict[str, float]], fingerprint: str, folder: Path) -> None:
    """Add the figures of the dataset with this fingerprint to the manifest that the folder holds now."""
    with _locked(folder):
        existing = read_manifest(folder)
        if fingerprint not in (existing.fingerprint, *existing.extends):
            raise DriftBenchError(f"{folder} was rebuilt during the audit.")
        _write_card_and_manifest(existing.model_copy(update={"audit": audit}), folder)


def _write_card_and_manifest(manifest: Manifest, folder: Path) -> None:
    """Replace both files. The caller must hold the folder's lock."""
    write_text(folder / "README.md", dataset_card(manifest))
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


def _locked(folder: Path) -> AbstractContextManager[None]:
    return file_lock(folder / _LOCK, _LOCK_SECONDS, f"Another build is writing to {folder}.")


@contextmanager
def _open_shards(staging: Path, categories: Iterable[str]) -> Iterator[dict[str, ShardWriter]]:
    with ExitStack() as stack:
        yield {category: stack.enter_context(closing(ShardWriter(staging, category))) for category in categories}


def _stage(rows: Iterable[Row], about: About, staging: Path) -> Manifest:
    makers: dict[str, set[str]] = {part: set() for part in PROVENANCE}
    poison: Counter[str] = Counter()
    last_key: dict[str, str] = {}
    text_only = True
    with _open_shards(staging, CATEGORIES) as shards:
        for row in rows:
            if row.key <= last_key.get(row.category, ""):
                raise DriftBenchError(f"The id {row.id} is repeated or out of order.")
            last_key[row.category] = row.key
            shards[row.category].add(row)
            poison[row.category] = max(poison[row.category], len(row.poison))
            if row.image is not None:
                text_only = False
            for part, maker in row.provenance.items():
                makers[part].update([maker] if maker else [])
    if not last_key:
        raise DriftBenchError("There are no rows to write.")
    fingerprint = digest([files.content_hash for files in shards.values()])
    return Manifest(
        **about.model_dump(),
        fingerprint=fingerprint,
        text_only=text_only,
        counts={category: files.count for category, files in shards.items() if files.count},
        poison={category: poison[category] for category in CATEGORIES if poison[category]},
        provenance={part: sorted(names) for part, names in makers.items()},
        shards=[shard for files in shards.values() for shard in files.rename(fingerprint)],
    )


def _stage_composed(manifest: Manifest, staging: Path) -> None:
    """Add the composed rows. The staged rows are read back, so that memory holds one article at a time."""
    write_text(staging / MANIFEST, manifest.model_dump_json())
    with _open_shards(staging, COMPOSED) as shards:
        for row in composed_rows(Dataset(staging.resolve())):
            shards[row.category].add(row)
    manifest.composed_counts = {category: files.count for category, files in shards.items() if files.count}
    # The dataset's fingerprint does not cover these rows, so their files are named by their own content.
    manifest.composed_shards = [shard for files in shards.values() for shard in files.rename(files.content_hash)]


def _publish(manifest: Manifest, staging: Path, out: Path) -> None:
    (out / "data").mkdir(exist_ok=True)
    current = {(staging / shard.path).replace(out / shard.path) for shard in manifest.all_shards}
    _write_card_and_manifest(manifest, out)
    for path in set(out.glob("data/*")) - current:
        if SHARD_NAME.fullmatch(f"data/{path.name}"):
            path.unlink()


def holds_another_dataset(out: Path, existing: Manifest) -> DriftBenchError:
    return DriftBenchError(
        f"{out} holds a different dataset ({existing.name}, {plural(sum(existing.counts.values()), 'row')}). "
        "Name another folder with --out, or pass --overwrite to replace it."
    )
