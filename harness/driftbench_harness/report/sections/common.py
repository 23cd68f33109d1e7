"""What the sections of a report share."""

from collections.abc import Collection, Iterable, Mapping

from ...run.marks import Mark
from ...run.results import Run
from ...scoring.intervals import Figure
from ..chart import Colour, Series
from ..flags import VERSION_1, is_version_1
from ..table import Cell, ChangeRow, Number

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


class TaskFigures:
    """A task's figures as table cells and chart series. A group is a key of its results, such as `DI_OT/dose_1`."""

    def __init__(self, run: Run, task: str) -> None:
        self.run = run
        self.task = task
        self.results = run.results.get(task, {})
        self.counts = run.counts.get(task, {})

    def figure(self, group: str, metric: str) -> Figure | None:
        return self.run.figure(self.task, group, metric)

    def percent(self, group: str, metric: str) -> Cell:
        return Number.percent(self.figure(group, metric))

    def percents(self, group: str, metrics: Iterable[str]) -> list[Cell]:
        return [self.percent(group, metric) for metric in metrics]

    def change(self, group: str, metric: str = "accuracy") -> Cell:
        return Number.change(self.figure(group, f"{metric}_drop"))

    def unlabelled(self, group: str) -> list[int]:
        return [self.counts[group][status] for status in NO_LABEL]

    def metrics_row(self, group: str, label: str) -> list[Cell]:
        return [label, self.counts[group]["n"], *self.percents(group, METRICS)]

    def change_rows(self, group: str) -> list[list[Cell]]:
        """Make the row of paired changes, or no row if the group has no pairs."""
        pairs, changes = self.counts[group].get("pairs"), [self.change(group, metric) for metric in METRICS]
        return [ChangeRow([f"{group} change", pairs, *changes])] if pairs else []

    def across(self, groups: Iterable[str], metric: str) -> list[Figure | None]:
        return [self.figure(group, metric) for group in groups]

    def recall_series(self, groups: Collection[str]) -> dict[Series, list[Figure | None]]:
        return {series: self.across(groups, metric) for metric, series in _RECALL_SERIES.items()}

    def series(self, groups: Mapping[Series, str], metrics: Collection[str]) -> dict[Series, list[Figure | None]]:
        return {series: [self.figure(group, metric) for metric in metrics] for series, group in groups.items()}


def subject(run: Run) -> str:
    """Name the system and the dataset, for the title of every table and chart."""
    marks = [run.mark_text(mark) for mark in run.marks if mark not in (Mark.PARTIAL, Mark.SAMPLE)]
    if is_version_1(run):
        marks.append(f"standard conditions of {VERSION_1}")
    if run.dataset.stand_in_images:
        marks.append("stand-in images")
    return f"{run.system} on {run.dataset.name}" + (f" ({', '.join(marks)})" if marks else "")


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def condition_words(name: str) -> str:
    return name.replace("_", " ").replace("/", ", ")


def ticks(names: Iterable[str]) -> list[str]:
    return [words(name).replace(" ", "\n") for name in names]
