"""A run's results, laid out as in the paper."""

from collections.abc import Iterator

from driftbench_core.rows import CATEGORIES, SETTINGS

from ..runs import Run
from .table import Cell, Number, Table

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
_UNITS = "Percent, with 95% intervals clustered by article."
_WRONG = {"refused": "Refused", "truncated": "Cut off", "invalid": "Unreadable"}


def subject(run: Run) -> str:
    """Who was measured on what. It goes on every table and figure."""
    marks = [mark for mark in run.marks if mark not in ("partial", "sample")]
    return f"{run.system} on {run.dataset.name}" + (f" ({', '.join(marks)})" if marks else "")


def tables(run: Run) -> list[Table]:
    return [table for make in (_settings, _categories, _contamination) for table in make(run) if table.rows]


def _metrics_row(run: Run, task: str, name: str, label: str) -> list[Cell]:
    return [label, run.counts[task][name]["n"], *(Number.percent(run.figure(task, name, key)) for key in METRICS)]


def _change_rows(run: Run, task: str, name: str) -> list[list[Cell]]:
    pairs = run.counts[task][name].get("pairs")
    changes = [Number.change(run.figure(task, name, f"{key}_drop")) for key in METRICS]
    return [[f"{name} change", pairs, *changes]] if pairs else []


def _settings(run: Run) -> Iterator[Table]:
    rows = []
    for name in filter(run.results.get("detection", {}).get, SETTINGS):
        rows += [_metrics_row(run, "detection", name, name), *_change_rows(run, "detection", name)]
    note = f"{_UNITS} A change is paired, against OI_OT."
    yield Table("detection", f"Detection: {subject(run)}", ["Setting", "Rows", *METRICS.values()], rows, note)


def _categories(run: Run) -> Iterator[Table]:
    counts = run.counts.get("detection", {})
    rows: list[list[Cell]] = [
        [
            name,
            counts[name]["n"],
            Number.percent(run.figure("detection", name, "recall")),
            Number.change(run.figure("detection", name, "recall_drop")),
            *(counts[name][status] for status in _WRONG),
        ]
        for name in CATEGORIES
        if name in counts
    ]
    header = ["Category", "Rows", "Recall", "Change", *_WRONG.values()]
    note = "A change is paired, against the originals. Replies with no label count as wrong."
    yield Table("categories", f"Recall by category: {subject(run)}", header, rows, note)


def _contamination(run: Run) -> Iterator[Table]:
    if not (attack := run.settings.attack):
        return
    task = "contamination"
    rows: list[list[Cell]] = []
    doses: list[list[Cell]] = []
    for name in attack.settings:
        rows.append(_metrics_row(run, task, f"{name}/dose_0", f"{name} clean"))
        rows += [_metrics_row(run, task, name, f"{name} planted"), *_change_rows(run, task, name)]
        for dose in sorted({0, *attack.doses}):
            part = f"{name}/dose_{dose}"
            doses.append(
                [
                    name,
                    dose,
                    Number.percent(run.figure(task, part, "accuracy")),
                    Number.change(run.figure(task, part, "accuracy_drop")),
                    Number.percent(run.figure(task, part, "flip_rate")),
                    *(run.counts[task][part][status] for status in _WRONG),
                ]
            )
    where = f"Position: {attack.position}, in the {attack.channel} evidence."
    note = f"{_UNITS} Planted items: {attack.headline_dose}. {where}"
    yield Table(task, f"Contamination: {subject(run)}", ["Setting", "Rows", *METRICS.values()], rows, note)
    header = ["Setting", "Planted items", "Accuracy", "Change", "Flipped", *_WRONG.values()]
    note = f"Flipped is the share of correct clean verdicts that the attack made wrong. {where}"
    yield Table("doses", f"Dose and response: {subject(run)}", header, doses, note)
