"""Measure how far a dataset can be solved blind, by classifiers that read one part of a post."""

from collections.abc import Hashable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import LABELS, SETTINGS
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, write_text

from ..run.folder import claimed
from ..run.results import RESULTS, RUNS_FOLDER, DatasetInfo
from ..scoring.folds import folds
from .cross_validation import CrossValidation, standing
from .embeddings import Embeddings
from .findings import explain_result
from .probes import AUDITED, BASELINE
from .results import Audit
from .traits import Traits, of_categories, read_traits


def audit(
    dataset: Dataset,
    folder: Path | None = None,
    *,
    shuffle_labels: bool = False,
    embeddings: bool = True,
    cache_dir: Path | None = None,
) -> Audit:
    """Run the probes on every setting and save the results. With shuffled labels, all should be at chance."""
    run_id = digest("audit", dataset.manifest.fingerprint, shuffle_labels)[:16]
    folder = folder or RUNS_FOLDER / f"audit-{run_id[:8]}"
    with claimed(folder, run_id), closing(Embeddings(dataset, cache_dir, enabled=embeddings)) as embedded:
        comparisons, traits, dataset_folds = _comparisons(dataset), read_traits(dataset), folds(dataset)
        figures, intervals, counts, findings = {}, {}, {}, []
        for name, categories in comparisons.items():
            rows = of_categories(traits, categories)
            validation = CrossValidation(_shuffled(rows) if shuffle_labels else rows, dataset_folds)
            accuracies = {}
            for probed in validation.run_all(AUDITED, embedded):
                accuracies[probed.probe.key] = probed.accuracy
                if probed.probe is not BASELINE and standing(probed.accuracy) != "at":
                    findings.append(explain_result(probed, validation, name, dataset, is_shuffled=shuffle_labels))
            figures[name] = {key: accuracy.value for key, accuracy in accuracies.items()} | _flaw_shares(rows)
            intervals[name] = {key: (accuracy.low, accuracy.high) for key, accuracy in accuracies.items()}
            counts[name] = {"n": len(rows)}
        result = Audit(
            run_id=run_id,
            folder=folder,
            dataset=DatasetInfo.of(dataset),
            shuffled_labels=shuffle_labels,
            results={"audit": figures},
            intervals={"audit": intervals},
            counts={"audit": counts},
            findings=findings,
            embedders=embedded.models,
            notes=embedded.notes,
        )
        write_text(folder / RESULTS, result.model_dump_json(indent=2) + "\n")
    return result


def _comparisons(dataset: Dataset) -> dict[str, tuple[str, str]]:
    """Pair the categories by setting. Fake rows whose real category is missing get the last real one present."""
    present = dataset.manifest.counts
    reals = [name for name in present if name.startswith("R")]
    pairs: dict[str, tuple[str, str]] = {}
    for setting, (real, fake) in SETTINGS.items():
        if fake in present and reals:
            pairs |= {setting: (real, fake)} if real in present else {f"{reals[-1]}_vs_{fake}": (reals[-1], fake)}
    if not pairs:
        raise DriftBenchError(f"An audit needs both real and fake rows, and {dataset.manifest.name} lacks one kind.")
    return pairs


def _shuffled(rows: Sequence[Traits]) -> list[Traits]:
    order = np.random.RandomState(0).permutation(len(rows))
    return [row._replace(label=rows[index].label) for row, index in zip(rows, order, strict=True)]


def _flaw_shares(rows: Sequence[Traits]) -> dict[str, float]:
    """Measure the shares of duplicates and of rows with fact checks. What twins share by design is no duplicate."""

    def repeated(keys: Sequence[Hashable]) -> float:
        return (len(keys) - len(set(keys))) / len(rows)

    shares = {
        "duplicate_posts": repeated([(row.caption, row.image) for row in rows if row.image]),
        "duplicate_captions": repeated([(row.label, row.caption) for row in rows]),
        "duplicate_images": repeated([(row.label, row.image) for row in rows if row.image]),
    }
    for label in LABELS:
        shares[f"{label}_fact_checks"] = float(np.mean([row.fact_checked for row in rows if row.label == label]))
    return shares
