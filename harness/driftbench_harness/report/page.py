"""A run's report as one offline page, and its tables and figures as files."""

from collections.abc import Collection
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.files import write_text
from driftbench_core.pages import render_page

from ..run.results import Run
from .charts import charts
from .failures import failures
from .sections import how_it_was_run, subject, tables
from .table import Number, Table

TABLE_FORMATS = {"md": Table.markdown, "csv": Table.csv, "tex": Table.latex}

_SECTIONS = {
    "Detection": ("detection", "categories", "degrees", "certified"),
    "Contamination": ("contamination", "doses"),
    "Reasoning": ("quality", "consistency", "errors"),
    "Attribution": ("attribution",),
}


def write_report(run: Run, dataset: Dataset | None, out: Path | None = None) -> Path:
    """Without the dataset there is no browser of failures."""
    outcomes = run.outcomes()  # also without the dataset, since reading them checks the figures
    run = run.with_warnings_of(dataset) if dataset else run
    all_tables, all_charts = tables(run), charts(run)
    sections = [
        (title, [chart for chart in all_charts if chart.name in names], found)
        for title, names in _SECTIONS.items()
        if (found := [table for table in all_tables if table.name in names])
    ]
    attacked = run.settings.attack.settings[0] if run.settings.attack else ""
    headlines = {
        "Drift score": Number.percent(run.drift_figure),
        "Accuracy on originals": Number.percent(run.figure("detection", "OI_OT", "accuracy")),
        "Change with redrawn images": Number.change(run.figure("detection", "DI_OT", "accuracy_drop")),
        "Change with planted evidence": Number.change(run.figure("contamination", attacked, "accuracy_drop")),
    }
    shown, wrong = failures(run, outcomes, dataset) if dataset else (None, 0)
    page = render_page(
        __package__,
        "report.html.jinja",
        run=run,
        headlines={name: number for name, number in headlines.items() if number},
        sections=sections,
        failures=shown,
        wrong=wrong,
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
            for chart in charts(run):
                (folder / f"{chart.name}.{suffix}").write_bytes(chart.draw(suffix, subject(run)))
