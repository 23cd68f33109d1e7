"""What the sections of a report share."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...run.results import Run
from ...scoring.intervals import Figure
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
RECALLS = ("accuracy", "real_recall", "fake_recall")
NO_LABEL = {"refused": "Refused", "truncated": "Cut off", "invalid": "Unreadable"}


class Headline(NamedTuple):
    name: str
    number: Number | None
    meaning: str


def subject(run: Run) -> str:
    """Who was measured on what. It goes on every table and figure."""
    marks = [mark for mark in run.marks if mark not in ("partial", "sample")]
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


def across(run: Run, task: str, slices: Iterable[str], metrics: Iterable[str]) -> dict[str, list[Figure | None]]:
    return {words(metric): [run.figure(task, name, metric) for name in slices] for metric in metrics}


def within(run: Run, task: str, slices: Mapping[str, str], metrics: Iterable[str]) -> dict[str, list[Figure | None]]:
    return {title: [run.figure(task, name, metric) for metric in metrics] for title, name in slices.items()}


def ticks(names: Iterable[str]) -> list[str]:
    return [words(name).replace(" ", "\n") for name in names]
