"""The detection task, laid out as in the paper."""

from collections.abc import Iterator

from driftbench_core.data.manifest import BLIND_PROBES
from driftbench_core.data.rows import CATEGORIES, SETTINGS
from driftbench_core.limits import MAX_DOSE

from ...run.results import Run
from ...scoring.drift_degree import DEGREES
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import METRICS, NO_LABEL, RECALLS, UNITS, TaskFigures

TITLE = "Detection"
_DEGREES = {f"degree_{degree}": f"Degree {degree}" for degree in DEGREES}
_AFTER_ACCURACY = 3  # the column that follows the setting, the number of rows and the accuracy


def tables(run: Run) -> list[Table]:
    task = TaskFigures(run, "detection")
    return [_settings(task), _categories(task), _degrees(task), _certified(run)]


def charts(run: Run) -> Iterator[Chart]:
    task, real, fake = TaskFigures(run, "detection"), list(CATEGORIES)[:4], list(CATEGORIES)[4:]
    recalls = {
        Series("Real rows", Colour.REAL): task.across(real, "recall"),
        Series("Fake rows", Colour.FAKE): task.across(fake, "recall"),
    }
    yield Chart("categories", "Recall by category", ["\n".join(pair) for pair in zip(real, fake, strict=True)], recalls)
    by_degree = task.recall_series(_DEGREES)
    yield Chart("degrees", "Balanced accuracy by evidence drift", list(_DEGREES.values()), by_degree, lines=True)


def _settings(task: TaskFigures) -> Table:
    settings, best_blind = list(filter(task.results.get, SETTINGS)), task.run.dataset.best_blind
    header = ["Setting", "Rows", *METRICS.values()]
    note = f"{UNITS} A change is paired, against OI_OT."
    if probes := "; ".join(f"{name}, {BLIND_PROBES[best_blind[name][0]]}" for name in settings if name in best_blind):
        header.insert(_AFTER_ACCURACY, "Best blind")
        note += f" Best blind is the audit's highest balanced accuracy from one part of a post ({probes})."
    rows = []
    for name in settings:
        row, changes = task.metrics_row(name, name), task.change_rows(name)
        if probes:
            row.insert(_AFTER_ACCURACY, Number(100 * best_blind[name][1]) if name in best_blind else None)
            for change in changes:
                change.insert(_AFTER_ACCURACY, None)
        rows += [row, *changes]
    return Table("detection", "Detection", header, rows, note)


def _categories(task: TaskFigures) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            task.counts[name]["n"],
            task.percent(name, "recall"),
            task.change(name, "recall"),
            *task.unlabelled(name),
        ]
        for name in CATEGORIES
        if name in task.counts
    ]
    header = ["Category", "Rows", "Recall", "Change", *NO_LABEL.values()]
    note = "A change is paired, against the originals. Replies with no label count as wrong."
    return Table("categories", "Recall by category", header, rows, note)


def _degrees(task: TaskFigures) -> Table:
    rows: list[list[Cell]] = [
        [label, task.counts[group]["n"], *task.percents(group, RECALLS), task.change(group)]
        for group, label in _DEGREES.items()
        if group in task.counts
    ]
    header = ["Drift", "Rows", "Balanced accuracy", "Real recall", "Fake recall", "Change"]
    note = (
        "Variants, by how far their image-search titles lie from their original's. Balanced accuracy is the mean of "
        "the two recalls, so a constant answer gets 50 at every degree. A change is paired."
    )
    return Table("degrees", "Accuracy by evidence drift", header, rows, note)


def _certified(run: Run) -> Table:
    columns = {"accuracy": "Accuracy"} | {f"certified_accuracy_at_{k}": f"k = {k}" for k in range(1, MAX_DOSE + 1)}
    task, clean = TaskFigures(run, "detection"), ""
    if "detection" not in run.results:
        task, clean = TaskFigures(run, "contamination"), "/dose_0"
    rows: list[list[Cell]] = [
        [name, *task.percents(name + clean, columns)]
        for name in SETTINGS
        if task.figure(name + clean, "certified_accuracy_at_1")
    ]
    note = "The share of verdicts that are right and that no k planted items can flip."
    return Table("certified", "Certified accuracy", ["Setting", *columns.values()], rows, note)
