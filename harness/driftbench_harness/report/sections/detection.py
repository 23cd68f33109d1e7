"""The detection task, laid out as in the paper."""

from collections.abc import Iterator

from driftbench_core.data.manifest import BLIND_PROBES
from driftbench_core.data.rows import CATEGORIES, SETTINGS
from driftbench_core.limits import MAX_DOSE

from ...run.results import Run
from ...scoring.drift_degree import DEGREES
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import (
    METRICS,
    NO_LABEL,
    UNITS,
    Headline,
    change_rows,
    metrics_row,
    recalls_across,
    shares,
    subject,
)

TITLE = "Detection"


def headlines(run: Run) -> Iterator[Headline]:
    yield Headline(
        "Drift score",
        Number.percent(run.drift_figure),
        "The mean accuracy over the paper's three varied settings and its attack.",
    )
    yield Headline(
        "Accuracy on originals",
        Number.percent(run.figure("detection", "OI_OT", "accuracy")),
        "On all posts with their original image and caption.",
    )
    yield Headline(
        "Change with redrawn images",
        Number.change(run.figure("detection", "DI_OT", "accuracy_drop")),
        "Points of accuracy, on the same posts with the image redrawn.",
    )


def tables(run: Run) -> Iterator[Table]:
    for make in (_settings, _categories, _degrees, _certified):
        yield from make(run)


def charts(run: Run) -> Iterator[Chart]:
    real, fake = Series("Real rows", Colour.REAL), Series("Fake rows", Colour.FAKE)
    sides = {real: list(CATEGORIES)[:4], fake: list(CATEGORIES)[4:]}
    recalls = {side: [run.figure("detection", name, "recall") for name in names] for side, names in sides.items()}
    yield Chart(
        "categories", "Recall by category", ["\n".join(pair) for pair in zip(*sides.values(), strict=True)], recalls
    )

    by_degree = recalls_across(run, "detection", [f"degree_{degree}" for degree in DEGREES])
    yield Chart(
        "degrees", "Balanced accuracy by evidence drift", [f"Degree {n}" for n in DEGREES], by_degree, lines=True
    )


def _settings(run: Run) -> Iterator[Table]:
    rows = []
    for name in filter(run.results.get("detection", {}).get, SETTINGS):
        rows += [metrics_row(run, "detection", name, name), *change_rows(run, "detection", name)]
    header = ["Setting", "Rows", *METRICS.values()]
    note = f"{UNITS} A change is paired, against OI_OT."
    if blind := {str(row[0]): probe for row in rows if (probe := run.dataset.best_blind.get(str(row[0])))}:
        beside = header.index(METRICS["accuracy"]) + 1
        header.insert(beside, "Best blind")
        for row in rows:
            row.insert(beside, Number(100 * blind[row[0]][1]) if row[0] in blind else None)
        probes = "; ".join(f"{name}, {BLIND_PROBES[key]}" for name, (key, _) in blind.items())
        note += f" Best blind is the audit's highest balanced accuracy from one part of a post ({probes})."
    yield Table("detection", f"Detection: {subject(run)}", header, rows, note)


def _categories(run: Run) -> Iterator[Table]:
    counts = run.counts.get("detection", {})
    rows: list[list[Cell]] = [
        [
            name,
            counts[name]["n"],
            Number.percent(run.figure("detection", name, "recall")),
            Number.change(run.figure("detection", name, "recall_drop")),
            *(counts[name][status] for status in NO_LABEL),
        ]
        for name in CATEGORIES
        if name in counts
    ]
    header = ["Category", "Rows", "Recall", "Change", *NO_LABEL.values()]
    note = "A change is paired, against the originals. Replies with no label count as wrong."
    yield Table("categories", f"Recall by category: {subject(run)}", header, rows, note)


def _degrees(run: Run) -> Iterator[Table]:
    counts = run.counts.get("detection", {})
    rows: list[list[Cell]] = [
        [
            f"Degree {degree}",
            counts[name]["n"],
            *shares(run, "detection", name, ["accuracy", "real_recall", "fake_recall"]),
            Number.change(run.figure("detection", name, "accuracy_drop")),
        ]
        for degree in DEGREES
        if (name := f"degree_{degree}") in counts
    ]
    header = ["Drift", "Rows", "Balanced accuracy", "Real recall", "Fake recall", "Change"]
    note = (
        "Variants, by how far their image-search titles lie from their original's. Balanced accuracy is the mean of "
        "the two recalls, so a constant answer gets 50 at every degree. A change is paired."
    )
    yield Table("degrees", f"Accuracy by evidence drift: {subject(run)}", header, rows, note)


def _certified(run: Run) -> Iterator[Table]:
    metrics = [f"certified_accuracy_at_{k}" for k in range(1, MAX_DOSE + 1)]
    clean = {name: ("detection", name) for name in SETTINGS}
    if "detection" not in run.results:
        clean = {name: ("contamination", f"{name}/dose_0") for name in SETTINGS}
    rows: list[list[Cell]] = [
        [name, *shares(run, *where, ["accuracy", *metrics])]
        for name, where in clean.items()
        if run.figure(*where, metrics[0])
    ]
    header = ["Setting", "Accuracy", *(f"k = {k}" for k in range(1, MAX_DOSE + 1))]
    note = "The share of verdicts that are right and that no k planted items can flip."
    yield Table("certified", f"Certified accuracy: {subject(run)}", header, rows, note)
