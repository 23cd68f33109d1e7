"""The paper's own figures, as it reports them."""

import tomllib
from importlib.resources import files
from statistics import fmean

from driftbench_core.data.rows import SETTINGS

from ..report.sections.common import METRICS
from ..report.table import Cell, Number, Table

RELEASE_ROWS = 16_000


def reported_figures() -> tuple[dict[str, list[float]], Table]:
    """Give each system's drift score followed by its accuracies, and the paper's Tables 2 and 5."""
    systems: dict[str, dict[str, list[float]]] = tomllib.loads((files(__package__) / "paper.toml").read_text())
    accuracies = {
        # Where only the two recalls are printed, the classes are the same size.
        system: [
            fmean(settings[name]) if len(settings[name]) == 2 else settings[name][0]
            for name in (*SETTINGS, "DI_OT_contaminated")
        ]
        for system, settings in systems.items()
    }
    rows = {system: [fmean(values[1:]), *values] for system, values in accuracies.items()}
    printed: list[list[Cell]] = [
        [system, name.replace("_contaminated", " planted"), *map(Number, figures)]
        for system, settings in systems.items()
        for name, figures in settings.items()
        if len(figures) > 2
    ]
    header = ["System", "Setting", *list(METRICS.values())[:-1]]
    note = "SNIFFER's unreadable replies were dropped, not counted as wrong."
    return rows, Table("paper", "The paper's Tables 2 and 5, as reported", header, printed, note)
