"""The paper's figures, for one run."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import matplotlib
import numpy as np
from matplotlib.figure import Figure as Canvas

from driftbench_core.data.rows import CATEGORIES, LABELS
from driftbench_core.text import one_line

from ..run.results import Run
from ..scoring.drift_degree import DEGREES
from ..scoring.intervals import Figure
from ..tasks.attribution import CAUSES
from ..tasks.judge_model import DIMENSIONS, ERROR_CLASSES
from .sections import words

# Okabe and Ito's palette, which holds up under colour blindness.
_COLOURS = {"Real": "#0072b2", "Fake": "#e69f00", "With": "#d55e00", "Clean": "#009e73"}  # by a series' first word
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "0",
}


@dataclass(frozen=True)
class Chart:
    name: str  # that of the table which holds its numbers
    title: str
    ticks: list[str]
    series: dict[str, list[Figure | None]]
    axis: str = "Percent"
    lines: bool = False
    is_score: bool = False

    def draw(self, file_format: str, footer: str = "") -> bytes:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph")  # a system's name may be in any script
            canvas = Canvas(figsize=(5.6, 3.1), layout="constrained")
            axes = canvas.add_subplot()
            count, scale = len(self.series), 1 if self.is_score else 100
            for number, (name, figures) in enumerate(self.series.items()):
                value, low, high = scale * np.array([figure or [np.nan] * 3 for figure in figures]).T
                places = np.arange(len(self.ticks)) + (number - (count - 1) / 2) * (0.06 if self.lines else 0.8 / count)
                colour, spread = _COLOURS.get(name.split()[0], "#667080"), [value - low, high - value]
                if self.lines:
                    axes.errorbar(
                        places, value, spread, fmt="o-", color=colour, label=name, elinewidth=0.7, markersize=4
                    )
                else:
                    whiskers = {"elinewidth": 0.7, "ecolor": "#333"}
                    axes.bar(places, value, 0.74 / count, yerr=spread, color=colour, label=name, error_kw=whiskers)
            axes.set_xticks(range(len(self.ticks)), self.ticks)
            axes.set(
                ylim=(0, 5.1 if self.is_score else 103),
                xlim=(-0.5, len(self.ticks) - 0.5),
                ylabel=self.axis,
                axisbelow=True,
            )
            axes.grid(axis="y", color="#e3e7ec")
            axes.set_title(self.title, loc="left", fontweight="bold", pad=22)
            axes.legend(
                loc="lower left", bbox_to_anchor=(0, 1), ncols=count, frameon=False, borderpad=0, borderaxespad=0.3
            )
            if footer:
                canvas.supxlabel(one_line(footer)[:110], fontsize=7, color="#555")
            canvas.savefig(buffer := io.BytesIO(), format=file_format)
        return buffer.getvalue()


def charts(run: Run) -> list[Chart]:
    """Those with something to show, without their empty series."""
    found = []
    for chart in _charts(run):
        if series := {name: figures for name, figures in chart.series.items() if any(figures)}:
            found.append(replace(chart, series=series))
    return found


def _charts(run: Run) -> Iterator[Chart]:
    def across(task: str, slices: Iterable[str], metrics: Iterable[str]) -> dict[str, list[Figure | None]]:
        return {words(metric): [run.figure(task, name, metric) for name in slices] for metric in metrics}

    def within(task: str, slices: Mapping[str, str], metrics: Iterable[str]) -> dict[str, list[Figure | None]]:
        return {title: [run.figure(task, name, metric) for metric in metrics] for title, name in slices.items()}

    def ticks(names: Iterable[str]) -> list[str]:
        return [words(name).replace(" ", "\n") for name in names]

    sides = {"Real rows": list(CATEGORIES)[:4], "Fake rows": list(CATEGORIES)[4:]}
    recalls = {side: [run.figure("detection", name, "recall") for name in names] for side, names in sides.items()}
    yield Chart(
        "categories", "Recall by category", ["\n".join(pair) for pair in zip(*sides.values(), strict=True)], recalls
    )

    three = ["accuracy", "real_recall", "fake_recall"]
    by_degree = across("detection", [f"degree_{degree}" for degree in DEGREES], three)
    yield Chart(
        "degrees", "Accuracy by evidence drift", [f"Degree {degree}" for degree in DEGREES], by_degree, lines=True
    )

    if attack := run.settings.attack:
        name, doses = attack.settings[0], sorted({0, *attack.doses})
        both = within("contamination", {"Clean": f"{name}/dose_0", "With planted evidence": name}, three)
        yield Chart("contamination", f"Contamination of {name}", [words(metric) for metric in three], both)
        by_dose = across("contamination", [f"{name}/dose_{dose}" for dose in doses], three)
        yield Chart("doses", f"Dose and response on {name}", [f"{dose} planted" for dose in doses], by_dose, lines=True)

    scores = within("judge", {"Real originals": "R_OI_OT", "Fake originals": "F_OI_OT", "All rows": "all"}, DIMENSIONS)
    yield Chart("quality", "Explanation quality", ticks(DIMENSIONS), scores, "Mean score, 1 to 5", is_score=True)
    causes = within("judge", {f"{words(label)} rows": f"{label}_errors" for label in LABELS}, ERROR_CLASSES)
    yield Chart(
        "errors",
        "Errors: misperception (left three) and evidence (right three)",
        ticks(ERROR_CLASSES),
        causes,
        "Percent of errors",
    )
    shares = within("attribution", {"Controlled variants": "all"}, CAUSES.values())
    yield Chart("attribution", "Attribution by experiment", ticks(CAUSES.values()), shares, "Percent of failures")
