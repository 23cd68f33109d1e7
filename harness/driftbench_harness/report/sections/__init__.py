"""A run's figures as headlines, tables and charts: one module for each section of its report."""

from dataclasses import replace
from typing import NamedTuple

from ...run.results import Run
from ..chart import Chart
from ..table import Table
from . import contamination, detection, probabilities, reasoning, robustness
from .common import Headline

_MODULES = (robustness, detection, contamination, probabilities, reasoning)


class Section(NamedTuple):
    title: str
    charts: list[Chart]
    tables: list[Table]


def sections(run: Run) -> list[Section]:
    """Those with something to show, without their empty tables, charts and series."""
    found = []
    for module in _MODULES:
        filled = (
            replace(chart, series={name: figures for name, figures in chart.series.items() if any(figures)})
            for chart in module.charts(run)
        )
        if with_rows := [table for table in module.tables(run) if table.rows]:
            found.append(Section(module.TITLE, [chart for chart in filled if chart.series], with_rows))
    return found


def tables(run: Run) -> list[Table]:
    return [table for section in sections(run) for table in section.tables]


def headlines(run: Run) -> list[Headline]:
    return [headline for module in _MODULES for headline in module.headlines(run) if headline.number]
