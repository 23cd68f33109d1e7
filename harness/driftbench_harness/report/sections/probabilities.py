"""How well a detector's probabilities rank the posts, and how well they are calibrated."""

from collections.abc import Iterator

from driftbench_core.data.rows import CATEGORIES

from ...run.results import Run
from ...scoring.intervals import Figure
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table

TITLE = "Probabilities"
_METRICS = {"auroc": "AUROC", "brier": "Brier score", "calibration_error": "Calibration error"}


def tables(run: Run) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [f"{task}: {name}", counts["n"], *(Number.decimal(run.figure(task, name, metric), 3) for metric in _METRICS)]
        for task, groups in run.counts.items()
        for name, counts in groups.items()
        if "with_probability" in counts and "/" not in name and name not in CATEGORIES
    ]
    note = (
        "With 95% intervals clustered by article. Lower is better but for AUROC. Under an attack, each post has the "
        "probability that is furthest from the truth."
    )
    yield Table("probabilities", TITLE, ["Group", "Posts", *_METRICS.values()], rows, note)


def charts(run: Run) -> Iterator[Chart]:
    clean, attacked = Series("Clean posts", Colour.CLEAN), Series("With an attack", Colour.ATTACKED)
    series = {name: clean if name == "original" else attacked for name in run.reliability}
    yield Chart(
        "reliability",
        "Reliability, by the stated probability of fake",
        [],
        {series[name]: [Figure(*point[2:]) for point in bins] for name, bins in run.reliability.items()},
        "Percent that are fake",
        lines=True,
        x_values={series[name]: [100 * point[1] for point in bins] for name, bins in run.reliability.items()},
    )
