"""How far a dataset can be solved blind, by classifiers that read one part of a post."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import SETTINGS
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, write_text

from ..report.table import Number
from ..run.folder import claimed
from ..run.results import RESULTS, RUNS_FOLDER, DatasetInfo
from ..scoring.folds import folds
from ..scoring.intervals import Figure
from .cross_validation import CrossValidation, Margins, standing
from .embeddings import Embeddings, open_embeddings
from .features import Features
from .findings import Finding, surest_rows, telling_features
from .flaws import flaws
from .probes import BASELINE, BLIND, SOURCES, Probe
from .remedies import remedy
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
    """With shuffled labels every probe should be at chance: that checks the audit itself."""
    run_id = digest("audit", dataset.manifest.fingerprint, shuffle_labels)[:16]
    folder = folder or RUNS_FOLDER / f"audit-{run_id[:8]}"
    with claimed(folder, run_id), open_embeddings(dataset, cache_dir, wanted=embeddings) as embedded:
        comparisons, traits, split = _comparisons(dataset), read_traits(dataset), folds(dataset)
        groups = {name: of_categories(traits, categories) for name, categories in comparisons.items()}
        figures: dict[str, dict[str, Figure]] = {name: {} for name in groups}
        findings = []
        for name, rows in groups.items():
            validation = CrossValidation(_shuffled(rows) if shuffle_labels else rows, split)
            for probe, features, margins in _probed(validation, embedded):
                figures[name][probe.key] = accuracy = validation.accuracy(margins)
                if probe is not BASELINE and standing(accuracy) != "at":
                    finding = _finding(dataset, name, probe, features, validation, margins)
                    findings.append(_as_control(finding) if shuffle_labels else finding)
        result = Audit(
            run_id=run_id,
            folder=folder,
            dataset=DatasetInfo.of(dataset),
            shuffled_labels=shuffle_labels,
            results={
                "audit": {name: {k: f.value for k, f in figures[name].items()} | flaws(groups[name]) for name in groups}
            },
            intervals={"audit": {name: {k: f[1:] for k, f in found.items()} for name, found in figures.items()}},
            counts={"audit": {name: {"n": len(rows)} for name, rows in groups.items()}},
            findings=findings,
            embedders=embedded.models,
            notes=embedded.notes,
        )
        write_text(folder / RESULTS, result.model_dump_json(indent=2) + "\n")
    return result


def _comparisons(dataset: Dataset) -> dict[str, tuple[str, str]]:
    """The settings. Fake rows whose real side is missing are set against the last real category there is."""
    present = dataset.manifest.counts
    reals = [name for name in present if name.startswith("R")]
    found: dict[str, tuple[str, str]] = {}
    for setting, (real, fake) in SETTINGS.items():
        if fake in present and reals:
            found |= {setting: (real, fake)} if real in present else {f"{reals[-1]}_vs_{fake}": (reals[-1], fake)}
    if not found:
        raise DriftBenchError(f"An audit needs both real and fake rows, and {dataset.manifest.name} lacks one kind.")
    return found


def _shuffled(rows: Sequence[Traits]) -> list[Traits]:
    order = np.random.RandomState(0).permutation(len(rows))
    return [row._replace(label=rows[place].label) for row, place in zip(rows, order, strict=True)]


def _probed(validation: CrossValidation, embeddings: Embeddings) -> Iterator[tuple[Probe, Features, Margins]]:
    for probe in (*BLIND, *SOURCES, BASELINE) if validation.is_possible else ():
        if features := probe.encode(validation.rows, probe.part, embeddings):
            yield probe, features, validation.margins(probe, features.matrix)


def _finding(
    dataset: Dataset, setting: str, probe: Probe, features: Features, validation: CrossValidation, margins: Margins
) -> Finding:
    accuracy = validation.accuracy(margins)
    is_above = standing(accuracy) == "above"
    shown = Number.percent(accuracy)
    assert shown
    verdict = "beats chance" if is_above else "lies below chance, so its opposite beats chance"
    return Finding(
        setting=setting,
        probe=probe.key,
        standing="above" if is_above else "below",
        summary=f"{setting}: the probe on {probe.title.lower()} ({probe.key}) {verdict}: {shown.with_interval('% ')}.",
        features=telling_features(probe, features, validation) if is_above else [],
        rows=surest_rows(probe.part, validation, margins, right=is_above),
        remedy=remedy(probe.part, accuracy, setting, dataset),
    )


def _as_control(finding: Finding) -> Finding:
    """Shuffled labels have no cause to show, and the dataset needs no remedy for them."""
    advice = "None: with shuffled labels, about one interval in twenty misses 50 by luck."
    return finding.model_copy(update={"features": [], "rows": [], "remedy": advice})
