"""Write some rows of a dataset as a dataset of their own, for `build filtered` and `build split`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import MANIFEST, About, Dropped, Manifest, read_manifest
from driftbench_core.errors import DriftBenchError

from .writer import check_target, holds_another_dataset, write

SUBSETS = "subsets"  # in a recipe: the steps that led to these rows, the earliest first


def check_subset_target(dataset: Dataset, out: Path, overwrite: bool, step: Mapping[str, Any] | None = None) -> None:
    """Refuse the source's own folder and, without `overwrite`, a dataset that is not from this source and step."""
    if out.exists() and out.samefile(dataset.folder):
        raise DriftBenchError(
            f"{out} is the dataset that is read, and would lose rows. Name another folder with --out."
        )
    check_target(out, dataset.manifest.source, overwrite)
    if not overwrite and (out / MANIFEST).exists():
        existing = read_manifest(out)
        last = existing.recipe.get(SUBSETS, [{}])[-1]
        if any(last.get(key) != value for key, value in _recorded(dataset, step or {}).items()):
            raise holds_another_dataset(out, existing)


def write_subset(
    dataset: Dataset,
    out: Path,
    name: str,
    kept: Collection[str],
    dropped: Mapping[str, str],
    step: Mapping[str, Any],
    notes: Sequence[str],
    *,
    overwrite: bool = False,
) -> Manifest:
    """Write the kept rows unchanged. The source's audit and earlier fingerprints do not hold for them."""
    check_subset_target(dataset, out, overwrite)
    parent = dataset.manifest
    about = About(
        name=f"{parent.name} ({name})",
        source=parent.source,
        recipe=parent.recipe | {SUBSETS: [*parent.recipe.get(SUBSETS, []), _recorded(dataset, step)]},
        notes=[*parent.notes, *notes],
        dropped=[Dropped(id=row_id, reason=reason) for row_id, reason in sorted(dropped.items())],
    )
    return write(dataset.rows(kept), about, out, overwrite=overwrite)


def _recorded(dataset: Dataset, step: Mapping[str, Any]) -> dict[str, Any]:
    return {"from": dataset.manifest.fingerprint, **step}
