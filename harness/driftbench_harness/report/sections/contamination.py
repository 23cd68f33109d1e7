"""The contamination task, laid out as in the paper."""

from collections.abc import Iterator

from ...run.results import Run
from ..chart import Chart, Colour, Series
from ..table import Cell, Table
from .common import METRICS, NO_LABEL, RECALLS, UNITS, TaskFigures, words

TITLE = "Contamination"


def charts(run: Run) -> Iterator[Chart]:
    if attack := run.settings.attack:
        task, setting, doses = TaskFigures(run, "contamination"), attack.settings[0], sorted({0, *attack.doses})
        clean, planted = Series("Clean", Colour.CLEAN), Series("With planted evidence", Colour.ATTACKED)
        series = task.series({clean: f"{setting}/dose_0", planted: setting}, RECALLS)
        yield Chart("contamination", f"Contamination of {setting}", [words(metric) for metric in RECALLS], series)
        series = task.recall_series([f"{setting}/dose_{dose}" for dose in doses])
        ticks = [f"{dose} planted" for dose in doses]
        yield Chart("doses", f"Dose and response on {setting}", ticks, series, lines=True)


def tables(run: Run) -> Iterator[Table]:
    if not (attack := run.settings.attack):
        return
    task = TaskFigures(run, "contamination")
    rows: list[list[Cell]] = []
    dose_rows: list[list[Cell]] = []
    for setting in attack.settings:
        rows.append(task.metrics_row(f"{setting}/dose_0", f"{setting} clean"))
        rows += [task.metrics_row(setting, f"{setting} planted"), *task.change_rows(setting)]
        for dose in sorted({0, *attack.doses}):
            group = f"{setting}/dose_{dose}"
            figures = [task.percent(group, "accuracy"), task.change(group), task.percent(group, "flip_rate")]
            dose_rows.append([setting, dose, task.counts[group]["n"], *figures, *task.unlabelled(group)])
    where = f"Position: {attack.position}, in the {attack.channel} evidence."
    note = f"{UNITS} Planted items: {attack.headline_dose}. {where}"
    yield Table("contamination", "Contamination", ["Setting", "Rows", *METRICS.values()], rows, note)
    header = ["Setting", "Planted items", "Rows", "Accuracy", "Change", "Flipped", *NO_LABEL.values()]
    note = f"A change is paired. Flipped is the share of correct clean verdicts that the attack made wrong. {where}"
    yield Table("doses", "Dose and response", header, dose_rows, note)
