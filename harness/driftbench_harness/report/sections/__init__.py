"""A run's figures as tables and charts, with a module for each section of its report."""

from dataclasses import replace
from typing import NamedTuple

from ...run.results import Run
from ..chart import Chart
from ..table import Table
from . import contamination, detection, probabilities, reasoning, robustness
from .common import subject


class Section(NamedTuple):
    title: str
    charts: list[Chart]
    tables: list[Table]


def sections(run: Run) -> list[Section]:
    """Make the sections that have figures, without their empty tables, charts and series."""
    shown = []
    for module in (robustness, detection, contamination, probabilities, reasoning):
        charts = (
            replace(chart, series={name: figures for name, figures in chart.series.items() if any(figures)})
            for chart in module.charts(run)
        )
        titled = [replace(table, title=f"{table.title}: {subject(run)}") for table in module.tables(run) if table.rows]
        if titled:
            shown.append(Section(module.TITLE, [chart for chart in charts if chart.series], titled))
    return shown


def tables(run: Run) -> list[Table]:
    return [table for section in sections(run) for table in section.tables]
