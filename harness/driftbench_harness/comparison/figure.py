"""A comparison as one figure: a panel for each accuracy, and a row for each system."""

import textwrap
from math import ceil

from driftbench_core.text import single_line

from ..report.chart import drawing, encode
from ..run.marks import Mark
from .comparison import Comparison

_PANELS_ACROSS = 6
_NAME_CHARS = 38


def draw(comparison: Comparison, formats: list[str]) -> dict[str, bytes]:
    names = [textwrap.fill(single_line(name), _NAME_CHARS) for name in comparison.names]
    row_height = 0.15 * max(2, *(name.count("\n") + 1 for name in names))
    down = ceil(len(comparison.measures) / _PANELS_ACROSS)
    across = ceil(len(comparison.measures) / down)
    with drawing((2.4 + 1.5 * across, 0.7 + down * (0.6 + row_height * len(names)))) as canvas:
        panels = canvas.subplots(down, across, sharey=True, squeeze=False).flatten()
        for axes, measure in zip(panels, comparison.measures, strict=False):
            leaders = comparison.leaders(measure)
            axes.axvline(50, color="#333", linestyle="--", linewidth=0.7)
            for index, figures in enumerate(comparison.figures):
                if measure in figures:
                    value, low, high = (100 * share for share in figures[measure])
                    style = {"color": "#0072b2", "markerfacecolor": "#0072b2" if index in leaders else "white"}
                    axes.errorbar(value, index, xerr=[[value - low], [high - value]], fmt="o", markersize=4, **style)
            axes.set(xlim=(-4, 104), xticks=[0, 50, 100], ylim=(len(names) - 0.5, -0.5), axisbelow=True)
            axes.set_yticks(range(len(names)), names)
            axes.set_title(textwrap.fill(measure, 20), fontsize=9, fontweight="bold")
            axes.grid(axis="y", color="#e3e7ec")
        for axes in panels[len(comparison.measures) :]:
            axes.set_visible(False)
        marks = dict.fromkeys(mark for run in comparison.runs for mark in run.marks if mark != Mark.PARTIAL)
        dataset = ", ".join([single_line(comparison.dataset.name), *marks])
        canvas.supxlabel(f"Accuracy in percent with 95% intervals ({dataset}).\nFilled: bold in the table.", fontsize=8)
        return {suffix: encode(canvas, suffix) for suffix in formats}
