"""`build filtered`: choose the rows to keep, check the choice, and say what was done."""

from collections.abc import Sequence
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import SETTINGS
from driftbench_core.data.twins import twin_ids
from driftbench_core.errors import DriftBenchError

from ..scoring.folds import FOLDS, Groups
from .cross_validation import CrossValidation
from .embeddings import open_embeddings
from .filter_check import Check, check
from .filtering import Filter
from .selection import Selection
from .traits import of_categories, read_traits


def choose_filtered(
    dataset: Dataset,
    settings: Sequence[str],
    *,
    min_share: float,
    seed: int,
    embeddings: bool,
    cache_dir: Path | None = None,
) -> tuple[Selection, list[Check]]:
    """Without `settings`, all are filtered. All are checked in any case, since rows go with their families."""
    chosen = dataset.choose_settings(settings or dataset.settings)
    traits, groups = read_traits(dataset), Groups(dataset)
    rows = {setting: of_categories(traits, SETTINGS[setting]) for setting in dataset.settings}
    folds = groups.folds(["check", seed])
    if small := [setting for setting in chosen if not CrossValidation(rows[setting], folds).is_possible]:
        raise DriftBenchError(
            f"{', '.join(small)} of {dataset.manifest.name} has too few articles to filter: probes need {FOLDS} "
            "folds, with real and fake rows to train on for each."
        )
    with open_embeddings(dataset, cache_dir, wanted=embeddings) as embedded:
        result = Filter(traits, twin_ids(dataset), groups, embedded, seed)
        result.run(chosen, min_share)
        checks = [check(setting, found, result.dropped, folds, embedded) for setting, found in rows.items()]
    notes = [f"Filtered from {dataset.manifest.name}: rows that blind probes solve were removed with their families."]
    notes += [one.summary for one in checks]
    notes += [
        f"Filtering {setting} stopped before its probes were at chance: too few rows were left (--min-share "
        f"{min_share:g}). Remove that shortcut where the rows are made; `driftbench audit` shows what it is."
        for setting in chosen
        if setting in result.exhausted
    ]
    step = {
        "command": "filtered",
        "settings": chosen,
        "seed": seed,
        "min_share": min_share,
        "embedders": embedded.models,
        "probes": dict(result.probes_used),
        "checks": {one.setting: one.record() for one in checks},
    }
    kept = dataset.articles.keys() - result.dropped.keys()
    return Selection(kept, result.dropped, step, notes + embedded.notes), checks
