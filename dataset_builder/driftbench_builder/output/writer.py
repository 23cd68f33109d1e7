"""Write rows as a dataset folder. Every source uses this writer."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from driftbench_cards import dataset_card
from driftbench_core.data.manifest import MANIFEST, About, Manifest, Shard, Source, read_manifest
from driftbench_core.data.rows import CATEGORIES, Row
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, write_text

from .shards import PROVENANCE, SHARD_NAME, Shards, record

_LOCK, _STAGING = ".build.lock", ".staging"
_LOCK_SECONDS = 2  # long enough for an audit to write the card, so that it never stops a build


def check_target(out: Path, source: Source, overwrite: bool) -> None:
    """Refuse early, before any download or paid call, what `write` would refuse at the end."""
    if out.exists() and not out.is_dir():
        raise DriftBenchError(f"{out} is a file. Name a folder with --out.")
    if overwrite:
        return
    if (out / MANIFEST).exists():
        if (found := read_manifest(out)).source not in (source, "sample"):
            raise _holds_another_dataset(out, found)
    elif any(out.glob("[!.]*")) and not (out / _STAGING).exists():
        raise DriftBenchError(f"{out} holds other files. Name another folder with --out, or pass --overwrite.")


def write(rows: Iterable[Row], about: About, out: Path, *, overwrite: bool = False) -> Manifest:
    """`rows` come in the order of `Row.key`.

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
                found = read_manifest(out)
                if found.fingerprint in about.extends:
                    manifest.audit = found.audit or manifest.audit  # an audit may have ended since `about` was read
                elif found.source != "sample" and found.fingerprint != manifest.fingerprint:
                    raise _holds_another_dataset(out, found)
            _publish(manifest, staging, out)
        finally:
            shutil.rmtree(out if is_new and not (out / MANIFEST).exists() else staging)
    return manifest


def record_audit(audit: dict[str, dict[str, float]], fingerprint: str, folder: Path) -> None:
    """Add the figures of the dataset with this fingerprint to the manifest that the folder holds now."""
    with _locked(folder):
        found = read_manifest(folder)
        if fingerprint not in (found.fingerprint, *found.extends):
            raise DriftBenchError(f"{folder} was rebuilt during the audit.")
        _write_card_and_manifest(found.model_copy(update={"audit": audit}), folder)


def _write_card_and_manifest(manifest: Manifest, folder: Path) -> None:
    """The caller holds the folder's lock."""
    write_text(folder / "README.md", dataset_card(manifest))
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / _LOCK, timeout=_LOCK_SECONDS):
            yield
    except Timeout:
        raise DriftBenchError(f"Another build is writing to {folder}.") from None


def _stage(rows: Iterable[Row], about: About, staging: Path) -> Manifest:
    shards = {category: Shards(staging, category) for category in CATEGORIES}
    hashes = {category: hashlib.sha256() for category in CATEGORIES}
    makers: dict[str, set[str]] = {part: set() for part in PROVENANCE}
    counts: Counter[str] = Counter()
    poison: Counter[str] = Counter()
    last_key: dict[str, str] = {}
    text_only = True
    with ExitStack() as files:
        for category_shards in shards.values():
            files.callback(category_shards.close)
        for row in rows:
            if row.key <= last_key.get(row.category, ""):
                raise DriftBenchError(f"The id {row.id} is repeated or out of order.")
            last_key[row.category] = row.key
            fields = record(row)
            shards[row.category].add(fields, row.image)
            hashes[row.category].update(digest(fields, row.image or b"").encode())
            counts[row.category] += 1
            poison[row.category] = max(poison[row.category], len(row.poison))
            if row.image is not None:
                text_only = False
            for part, maker in row.provenance.items():
                makers[part].update([maker] if maker else [])
    if not counts:
        raise DriftBenchError("There are no rows to write.")
    fingerprint = digest([category_hash.hexdigest() for category_hash in hashes.values()])
    # `datasets` caches by file name, not by content: without the fingerprint it would serve stale rows.
    staged = [
        (category, path.rename(staging / "data" / f"{path.name}-{fingerprint[:16]}.parquet"))
        for category in CATEGORIES
        for path in shards[category].paths
    ]
    return Manifest(
        **about.model_dump(),
        fingerprint=fingerprint,
        text_only=text_only,
        counts={category: counts[category] for category in CATEGORIES if counts[category]},
        poison={category: poison[category] for category in CATEGORIES if poison[category]},
        provenance={part: sorted(names) for part, names in makers.items()},
        shards=[Shard(category=name, path=f"data/{path.name}", size=path.stat().st_size) for name, path in staged],
    )


def _publish(manifest: Manifest, staging: Path, out: Path) -> None:
    (out / "data").mkdir(exist_ok=True)
    current = {(staging / shard.path).replace(out / shard.path) for shard in manifest.shards}
    _write_card_and_manifest(manifest, out)
    for path in set(out.glob("data/*")) - current:
        if SHARD_NAME.fullmatch(f"data/{path.name}"):
            path.unlink()


def _holds_another_dataset(out: Path, found: Manifest) -> DriftBenchError:
    return DriftBenchError(
        f"{out} holds a different dataset ({found.name}, {sum(found.counts.values()):,} rows). "
        "Name another folder with --out, or pass --overwrite to replace it."
    )
