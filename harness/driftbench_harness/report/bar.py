"""The bar that a robust accuracy has to beat: a constant answer, or the same detector with no evidence."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import read_stored

from ..defences.no_evidence import NoEvidence
from ..run.results import RESULTS, Run
from ..tasks.robust_accuracy import ALL, TASK
from .flags import robust_flags
from .table import Number

CONSTANT = 0.5  # twins are half real and half fake
BAR_TO_BEAT = "Bar to beat"
BAR_NOTE = (
    "The bar to beat is the better of a constant answer and the same detector with no evidence. 50.0+ means at least "
    "50: a --closed-book run on the same posts measures it."
)


class Bar(NamedTuple):
    closed_book: float | None  # the robust accuracy with no evidence, if it was measured
    is_missed: bool

    @property
    def value(self) -> float:
        return max(CONSTANT, self.closed_book or 0)

    @property
    def number(self) -> Number:
        return Number(100 * self.value, None, "{:.1f}+" if self.closed_book is None else "{:.1f}")

    @property
    def text(self) -> str:
        return "at least 50%" if self.closed_book is None else f"{self.value:.1%}"

    @property
    def meaning(self) -> str:
        if self.closed_book is None:
            return "what a constant answer gets; a run with --closed-book measures it"
        if self.closed_book > CONSTANT:
            return "what this detector gets with no evidence"
        return f"what a constant answer gets; with no evidence this detector gets {self.closed_book:.1%}"


def bar_to_beat(run: Run, others: Iterable[Run]) -> Bar | None:
    """Find a run's bar, from its closed-book counterparts among `others`. None if it has no robust accuracy."""
    if not (figure := run.robust_figure):
        return None
    measured = (other.robust_figure for other in (run, *others) if _is_counterpart(other, run))
    bar = Bar(max((closed_book.value for closed_book in measured if closed_book), default=None), is_missed=False)
    at_best = run.robust_bounds[1] if run.robust_bounds else figure.value
    return bar._replace(is_missed=round(at_best - bar.value, 9) < 0)


def closed_book_runs_beside(run: Run) -> Iterator[Run]:
    """Read the closed-book runs in the folders next to a run's, without their samples. Damaged ones are skipped."""
    for path in run.folder.resolve().parent.glob(f"*/{RESULTS}"):
        with suppress(DriftBenchError, OSError):
            if path.is_file() and NoEvidence.name.encode() in path.read_bytes():
                yield read_stored(path, Run)


def _is_counterpart(other: Run, run: Run) -> bool:
    """Tell whether `other` is a sound run of the same system on the same posts, with no evidence."""
    return (
        other.settings.defences == [{"name": NoEvidence.name}]
        and other.complete
        and other.robust_figure is not None
        and not robust_flags(other)
        and _system(other) == _system(run)
        and all(other.prompts[name] == run.prompts[name] for name in other.prompts.keys() & run.prompts.keys())
        and _posts(other) == _posts(run)
    )


def _system(run: Run) -> object:
    config = run.settings
    models = {role: model for role, model in config.models.items() if role not in ("judge", "attacker")}
    return config.detector, models, config.trained_on and config.trained_on.fingerprint


def _posts(run: Run) -> object:
    """Identify a run's twins. `--limit` takes the first of one order, but an early stop depends on the tasks."""
    config = run.settings
    stop = config.articles and (config.articles, config.limit, config.tasks)
    count = run.counts.get(TASK, {}).get(ALL, {}).get("n")
    return run.dataset.fingerprint, config.standard_version, config.partial_twins, count, stop
