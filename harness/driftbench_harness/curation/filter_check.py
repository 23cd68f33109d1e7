"""Check a filtered setting with probes and folds that took no part in the filtering."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..audit.cross_validation import CHANCE, TOLERANCE, CrossValidation, standing
from ..audit.embeddings import Embeddings
from ..audit.probes import CHECKS
from ..audit.traits import Traits
from ..report.table import Cell, Number, Table
from ..scoring.folds import Fold
from ..scoring.intervals import Figure


class FilterCheck(NamedTuple):
    """The accuracy of each checking probe on one setting, before and after filtering."""

    setting: str
    rows_before: int
    rows_after: int
    before: dict[str, Figure]
    after: dict[str, Figure]

    @property
    def fails(self) -> bool:
        return any(
            standing(figure) != "at" and abs(figure.value - CHANCE) > TOLERANCE for figure in self.after.values()
        )

    @property
    def summary(self) -> str:
        kept = f"{self.setting} keeps {self.rows_after:,} of {self.rows_before:,} rows"
        kept += f" ({self.rows_after / self.rows_before:.1%})"
        if not self.after:
            return f"{kept}, too few to check."
        values = [figure.value for figure in self.after.values()]
        text = f"{kept}. Probes that took no part score {min(values):.1%} to {max(values):.1%}"
        off = {key: figure for key, figure in self.after.items() if standing(figure) != "at"}
        if not off:
            return f"{text}, and none differs from chance."
        listed = ", ".join(f"{key} is {standing(figure)} chance at {figure.value:.1%}" for key, figure in off.items())
        return f"{text}. {'THE CHECK FAILS' if self.fails else 'A slight signal is left'}: {listed}."

    def record(self) -> dict[str, Any]:
        sides = {"before": self.before, "after": self.after}
        figures = {
            side: {key: figure._asdict() for key, figure in by_probe.items()} for side, by_probe in sides.items()
        }
        return {"rows_before": self.rows_before, "rows_after": self.rows_after, **figures}


def check_setting(
    setting: str, rows: Sequence[Traits], dropped: Collection[str], folds: Sequence[Fold], embeddings: Embeddings
) -> FilterCheck:
    kept = [row for row in rows if row.id not in dropped]
    before = _accuracies(rows, folds, embeddings)
    after = before if len(kept) == len(rows) else _accuracies(kept, folds, embeddings)
    return FilterCheck(setting, len(rows), len(kept), before, after)


def check_table(checks: Sequence[FilterCheck]) -> Table:
    columns: dict[str, Mapping[str, Figure]] = {}
    for check in checks:
        columns |= {f"{check.setting} before": check.before, f"{check.setting} after": check.after}
    rows: list[list[Cell]] = [
        [probe.title, *(Number.percent(column.get(probe.key)) for column in columns.values())]
        for probe in CHECKS
        if any(probe.key in column for column in columns.values())
    ]
    note = "Balanced accuracy with 95% intervals. Chance is 50."
    return Table("filter", "Probes that took no part in the filtering", ["", *columns], rows, note)


def _accuracies(rows: Sequence[Traits], folds: Sequence[Fold], embeddings: Embeddings) -> dict[str, Figure]:
    return {result.probe.key: result.accuracy for result in CrossValidation(rows, folds).run_all(CHECKS, embeddings)}
