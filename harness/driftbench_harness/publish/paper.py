"""The paper's own figures, as it reports them."""

import tomllib
from importlib.resources import files
from statistics import fmean

from driftbench_core.data.rows import SETTINGS

from ..report.sections.common import METRICS
from ..report.table import Cell, Number, Table


def reported_figures() -> tuple[list[list[Cell]], Table]:
    """Give the paper's systems as rows of the ranking, and its Tables 2 and 5."""
    systems: dict[str, dict[str, list[float]]] = tomllib.loads((files(__package__) / "paper.toml").read_text())
    accuracies = {
        # Where only the two recalls are printed, the classes are the same size.
        system: [
            fmean(settings[name]) if len(settings[name]) == 2 else settings[name][0]
            for name in (*SETTINGS, "DI_OT_contaminated")
        ]
        for system, settings in systems.items()
    }
    ranked = sorted(accuracies.items(), key=lambda item: -fmean(item[1][1:]))
    rows: list[list[Cell]] = [
        [None, system, "as reported", *map(Number, [fmean(values[1:]), *values])] for system, values in ranked
    ]
    printed: list[list[Cell]] = [
        [system, name.replace("_contaminated", " planted"), *map(Number, figures)]
        for system, settings in systems.items()
        for name, figures in settings.items()
        if len(figures) > 2
    ]
    header = ["System", "Setting", *list(METRICS.values())[:-1]]
    note = "SNIFFER's unreadable replies were dropped, not counted as wrong."
    return rows, Table("paper", "The paper's Tables 2 and 5, as reported", header, printed, note)
