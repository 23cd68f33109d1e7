"""What the sections of a report share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...run.marks import Mark
from ...run.results import Run
from ...scoring.intervals import Figure
from ..chart import Colour, Series
from ..table import Cell, Number

METRICS = {
    "accuracy": "Accuracy",
    "real_precision": "Real precision",
    "real_recall": "Real recall",
    "real_f1": "Real F1",
    "fake_precision": "Fake precision",
    "fake_recall": "Fake recall",
    "fake_f1": "Fake F1",
    "macro_f1": "Macro F1",
}
UNITS = "Percent, with 95% intervals clustered by article."
_RECALL_SERIES = {
    "accuracy": Series("Accuracy"),
    "real_recall": Series("Real recall", Colour.REAL),
    "fake_recall": Series("Fake recall", Colour.FAKE),
}
RECALLS = tuple(_RECALL_SERIES)
NO_LABEL = {"refused": "Refused", "truncated": "Cut off", "invalid": "Unreadable"}


class Headline(NamedTuple):
    name: str
    number: Number | None
    meaning: str


def subject(run: Run) -> str:
    """Who was measured on what. It goes on every table and figure."""
    marks = [run.mark_text(mark) for mark in run.marks if mark not in (Mark.PARTIAL, Mark.SAMPLE)]
    if run.dataset.stand_in_images:
        marks.append("stand-in images")
    return f"{run.system} on {run.dataset.name}" + (f" ({', '.join(marks)})" if marks else "")


def metrics_row(run: Run, task: str, name: str, label: str) -> list[Cell]:
    return [label, run.counts[task][name]["n"], *shares(run, task, name, METRICS)]


def change_rows(run: Run, task: str, name: str) -> list[list[Cell]]:
    pairs = run.counts[task][name].get("pairs")
    changes = [Number.change(run.figure(task, name, f"{key}_drop")) for key in METRICS]
    return [[f"{name} change", pairs, *changes]] if pairs else []


def shares(run: Run, task: str, name: str, metrics: Iterable[str]) -> list[Cell]:
    return [Number.percent(run.figure(task, name, metric)) for metric in metrics]


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def recalls_across(run: Run, task: str, slices: Sequence[str]) -> dict[Series, list[Figure | None]]:
    return {series: [run.figure(task, name, metric) for name in slices] for metric, series in _RECALL_SERIES.items()}


def within(
    run: Run, task: str, slices: Mapping[Series, str], metrics: Iterable[str]
) -> dict[Series, list[Figure | None]]:
    return {series: [run.figure(task, name, metric) for metric in metrics] for series, name in slices.items()}


def ticks(names: Iterable[str]) -> list[str]:
    return [words(name).replace(" ", "\n") for name in names]
