"""A run's report as one offline page, and its tables and figures as files."""

from collections.abc import Collection
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.files import write_text
from driftbench_core.pages import render_page
from driftbench_core.text import dollars

from ..run.results import Run
from .bar import bar_to_beat, closed_book_runs_beside
from .doubts import doubts
from .failures import MAX_FAILURES, failures
from .headlines import headlines
from .method import how_it_was_run
from .sections import sections, tables
from .sections.common import subject
from .table import Table

TABLE_FORMATS = {"md": Table.markdown, "csv": Table.csv, "tex": Table.latex}


def write_report(
    run: Run, dataset: Dataset | None, out: Path | None = None, max_failures: int | None = MAX_FAILURES
) -> Path:
    """Write the page. It shows failures only with the dataset, and all of them if `max_failures` is None."""
    samples = run.samples()  # also without the dataset, since reading them checks the figures
    run = run.with_facts_of(dataset) if dataset else run
    shown, totals = failures(run, samples, dataset, max_failures) if dataset else (None, [])
    bar = bar_to_beat(run, closed_book_runs_beside(run))
    page = render_page(
        __package__,
        "report.html.jinja",
        run=run,
        doubts=doubts(run, bar),
        headlines=headlines(run, bar),
        sections=sections(run),
        failures=shown,
        totals=totals,
        cost=dollars(run.cost),
        facts=how_it_was_run(run),
    )
    write_text(out := out or run.folder / "report.html", page)
    return out


def export_files(run: Run, formats: Collection[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for suffix in formats:
        if suffix in TABLE_FORMATS:
            for table in tables(run):
                write_text(folder / f"{table.name}.{suffix}", TABLE_FORMATS[suffix](table))
        else:
            for chart in (chart for section in sections(run) for chart in section.charts):
                (folder / f"{chart.name}.{suffix}").write_bytes(chart.draw(suffix, subject(run)))
