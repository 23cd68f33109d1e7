"""An audit's results.json, and how it reads in the terminal."""

from pathlib import Path

from pydantic import BaseModel, Field

from driftbench_core import __version__

from ..report.sections.common import words
from ..report.table import Cell, Number, Table
from ..run.results import DatasetInfo
from ..scoring.intervals import Figure
from .findings import Finding
from .probes import AUDITED

_TITLES = {probe.key: probe.title for probe in AUDITED}


class Audit(BaseModel):
    """The results of an audit, shaped like a run's. Version 1 had no `findings`, `embedders` or `notes`."""

    format_version: int = 2
    package_version: str = __version__
    run_id: str
    dataset: DatasetInfo
    shuffled_labels: bool
    results: dict[str, dict[str, dict[str, float]]]
    intervals: dict[str, dict[str, dict[str, tuple[float, float]]]]
    counts: dict[str, dict[str, dict[str, int]]]
    findings: list[Finding] = []
    embedders: dict[str, dict[str, str]] = {}  # by the part that each read
    notes: list[str] = []
    folder: Path = Field(default=Path(), exclude=True)

    def table(self) -> Table:
        results, intervals = self.results["audit"], self.intervals["audit"]

        def cell(name: str, metric: str) -> Cell:
            if metric in intervals[name]:
                return Number.percent(Figure(results[name][metric], *intervals[name][metric]))
            return Number(100 * results[name][metric]) if metric in results[name] else None

        titles = _TITLES | {key: words(key) for figures in results.values() for key in figures if key not in _TITLES}
        rows: list[list[Cell]] = [
            [title, *(cell(name, key) for name in results)]
            for key, title in titles.items()
            if any(key in figures for figures in results.values())
        ]
        title = f"Audit of {self.dataset.name}" + (" with shuffled labels" if self.shuffled_labels else "")
        note = (
            "Figures with a 95% interval are balanced accuracies, where chance is 50. The rest are percentages of "
            "rows.\nA blind probe reads one part of a post. The baseline compares caption and evidence: that is the "
            "task, not a shortcut."
        )
        return Table("audit", title, ["", *results], rows, "\n".join([note, *self.dataset.warnings, *self.notes]))

    def terminal(self) -> str:
        blocks = [self.table().terminal()]
        for name, measured in self.intervals["audit"].items():
            if not measured:
                blocks.append(f"{name}: too few articles to cross-validate, so no probe ran.")
            elif findings := [finding.terminal() for finding in self.findings if finding.setting == name]:
                blocks += findings
            else:
                blocks.append(f"{name}: no blind probe differs from chance.")
        return "\n\n".join(blocks)
