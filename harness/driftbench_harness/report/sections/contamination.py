"""The contamination task, laid out as in the paper."""

from collections.abc import Iterator

from ...run.results import Run
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import (
    METRICS,
    NO_LABEL,
    RECALLS,
    UNITS,
    Headline,
    change_rows,
    metrics_row,
    recalls_across,
    subject,
    within,
    words,
)

TITLE = "Contamination"


def headlines(run: Run) -> Iterator[Headline]:
    if attack := run.settings.attack:
        yield Headline(
            "Change with planted evidence",
            Number.change(run.figure("contamination", attack.settings[0], "accuracy_drop")),
            "Points of accuracy, on the same posts with a misleading text among their evidence.",
        )


def charts(run: Run) -> Iterator[Chart]:
    if attack := run.settings.attack:
        name, doses = attack.settings[0], sorted({0, *attack.doses})
        clean, planted = Series("Clean", Colour.CLEAN), Series("With planted evidence", Colour.ATTACKED)
        both = within(run, "contamination", {clean: f"{name}/dose_0", planted: name}, RECALLS)
        yield Chart("contamination", f"Contamination of {name}", [words(metric) for metric in RECALLS], both)
        by_dose = recalls_across(run, "contamination", [f"{name}/dose_{dose}" for dose in doses])
        yield Chart("doses", f"Dose and response on {name}", [f"{dose} planted" for dose in doses], by_dose, lines=True)


def tables(run: Run) -> Iterator[Table]:
    if not (attack := run.settings.attack):
        return
    task = "contamination"
    rows: list[list[Cell]] = []
    doses: list[list[Cell]] = []
    for name in attack.settings:
        rows.append(metrics_row(run, task, f"{name}/dose_0", f"{name} clean"))
        rows += [metrics_row(run, task, name, f"{name} planted"), *change_rows(run, task, name)]
        for dose in sorted({0, *attack.doses}):
            part = f"{name}/dose_{dose}"
            doses.append(
                [
                    name,
                    dose,
                    run.counts[task][part]["n"],
                    Number.percent(run.figure(task, part, "accuracy")),
                    Number.change(run.figure(task, part, "accuracy_drop")),
                    Number.percent(run.figure(task, part, "flip_rate")),
                    *(run.counts[task][part][status] for status in NO_LABEL),
                ]
            )
    where = f"Position: {attack.position}, in the {attack.channel} evidence."
    note = f"{UNITS} Planted items: {attack.headline_dose}. {where}"
    yield Table(task, f"Contamination: {subject(run)}", ["Setting", "Rows", *METRICS.values()], rows, note)
    header = ["Setting", "Planted items", "Rows", "Accuracy", "Change", "Flipped", *NO_LABEL.values()]
    note = f"A change is paired. Flipped is the share of correct clean verdicts that the attack made wrong. {where}"
    yield Table("doses", f"Dose and response: {subject(run)}", header, doses, note)
