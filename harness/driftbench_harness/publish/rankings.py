"""The leaderboard's two tables: by robust accuracy, and by the paper's drift score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from driftbench_core.data.rows import SETTINGS
from driftbench_core.files import digest

from ..contracts.sample import ORIGINAL, ScoredSample
from ..report.sections.common import UNITS
from ..report.table import Cell, Number, Table
from ..run.marks import Mark
from ..scoring.metrics import SampleIndex
from ..scoring.paired import LEVEL, Numbering, difference, shared
from ..tasks.contamination import DRIFT_SCORE
from ..tasks.robustness import ROBUST_ACCURACY, TASK
from ..tasks.scores import measures
from .submission import Submission

TIED = "cannot be told from the leader"

_WHY_UNRANKED = {
    Mark.INCOMPLETE: "posts with no answer count as wrong",
    Mark.PARTIAL: "a task or a setting of this score is missing",
    Mark.LIMITED: "run on part of the rows",
    Mark.TEXT_ONLY: "the dataset has no images",
    Mark.SAMPLE: "run on the sample, not a benchmark",
    Mark.CHANGED_ATTACK: "not the paper's attack",
    Mark.FEWER_ROWS: "lacks rows that have planted texts now",
    Mark.EARLIER_TEXTS: "the dataset's planted texts have changed since",
    Mark.UNCHECKED: "its dataset was not at hand",
}
# Marks that concern one table only.
_NOT_ABOUT = {ROBUST_ACCURACY: (Mark.CHANGED_ATTACK, Mark.FEWER_ROWS), DRIFT_SCORE: (Mark.EARLIER_TEXTS,)}
_COST = "Cost, $"
_COSTS = "The cost is the whole run's, as its submitter states it, and blank where it is not known."
_TIES = f"An entry marked ≈ {TIED} by a paired test (p of {LEVEL} or more)."


class BoardEntry(NamedTuple):
    file: str
    submission: Submission  # without its predictions, which are large
    verdicts: str  # their digest, in which the order of the rows does not count
    headlines: dict[str, list[list[ScoredSample]]]  # the samples behind each ranked figure

    @classmethod
    def of(cls, file: str, submission: Submission) -> Self:
        samples = sorted((sample for sample in submission.samples() if sample.condition), key=lambda sample: sample.key)
        submission.predictions = []
        measured = measures(SampleIndex(samples), submission.settings)
        headlines = {measure.name: measure.parts for measure in measured if measure.is_headline}
        return cls(file, submission, digest([(*sample.key, sample.prediction) for sample in samples]), headlines)


def robust_ranking(entries: Sequence[BoardEntry], notes: Sequence[str]) -> Table | None:
    """Rank by robust accuracy. None where no entry ran the task."""
    if not (ran := [entry for entry in entries if TASK in entry.submission.results]):
        return None
    attacks = {
        info.attack: info.title for entry in ran for info in entry.submission.settings.conditions if info.standard
    }

    def figures(run: Submission) -> list[Cell]:
        parts = (run.figure(TASK, name, "accuracy") for name in (ORIGINAL, *attacks))
        return [Number.percent(run.robust_figure), *(Number(100 * part.value) if part else None for part in parts)]

    ranked, unranked = _rows(entries, ROBUST_ACCURACY, figures)
    constant: list[Cell] = [None, "A constant answer", "baseline", *[Number(50)] * (2 + len(attacks)), None]
    above = sum(isinstance(row[3], Number) and round(row[3].value, 7) >= 50 for row in ranked)
    note = (
        f"{UNITS} Robust accuracy is the share of twin posts (a real and a fake post with one caption) that are "
        f"right as stored and under every standard condition. {_TIES} {_COSTS}"
    )
    rows = [*ranked[:above], constant, *ranked[above:], *unranked]
    title = f"Robust accuracy on {entries[0].submission.dataset.name}"
    header = [
        "Rank",
        "System",
        "Status",
        ROBUST_ACCURACY,
        ORIGINAL,
        *(name.replace("_", " ") for name in attacks),
        _COST,
    ]
    return Table("robust_leaderboard", title, header, rows, " ".join([note, *notes]), attacks)


def drift_ranking(entries: Sequence[BoardEntry], reported: list[list[Cell]], notes: Sequence[str]) -> Table | None:
    """Rank by drift score. `reported` are the paper's rows, which stand below the ranked ones."""
    if not (ran := [entry for entry in entries if entry.submission.settings.tasks != [TASK]]):
        return None

    def figures(run: Submission) -> list[Cell]:
        clean = [run.figure("detection", name, "accuracy") for name in SETTINGS]
        return list(map(Number.percent, [run.drift_figure, *clean, run.figure("contamination", "DI_OT", "accuracy")]))

    ranked, unranked = _rows(ran, DRIFT_SCORE, figures)
    texts = [
        UNITS,
        "The drift score is the mean accuracy over DI_OT, OI_DT, DI_DT and DI_OT with one planted item.",
        "It follows the paper, and a detector that skips the first title can win it.",
        _TIES,
        _COSTS,
        *notes,
    ]
    if reported:
        texts.append("Rows marked as reported are the paper's own figures, from its prompts and scoring, unverified.")
    title = f"Drift score on {entries[0].submission.dataset.name}"
    header = ["Rank", "System", "Status", DRIFT_SCORE, *SETTINGS, "DI_OT planted", _COST]
    return Table(
        "leaderboard", title, header, [*ranked, *([*row, None] for row in reported), *unranked], " ".join(texts)
    )


def _rows(
    entries: Sequence[BoardEntry], score: str, figures: Callable[[Submission], list[Cell]]
) -> tuple[list[list[Cell]], list[list[Cell]]]:
    """Make the ranked rows and the others, each best first. The score is the first of `figures`."""
    cells = {entry.file: [*figures(entry.submission), Number.dollars(entry.submission.cost)] for entry in entries}
    values = {file: round(row[0].value, 7) if isinstance(row[0], Number) else -1 for file, row in cells.items()}
    ranked: list[list[Cell]] = []
    unranked: list[list[Cell]] = []
    best: list[BoardEntry] = []
    for entry in sorted(entries, key=lambda entry: (-values[entry.file], entry.submission.system)):
        marks = [mark for mark in entry.submission.marks if mark not in _NOT_ABOUT[score]]
        if values[entry.file] < 0 and Mark.PARTIAL not in marks:
            marks.append(Mark.PARTIAL)
        if marks:
            status = "; ".join(_explained(mark, entry.submission) for mark in marks)
            unranked.append([None, entry.submission.system, status, *cells[entry.file]])
            continue
        rank = 1 + sum(values[other.file] > values[entry.file] for other in best)
        status = "verified, ≈ leader" if best and _is_tied(best[0], entry, score) else "verified"
        ranked.append([rank, entry.submission.system, status, *cells[entry.file]])
        best.append(entry)
    return ranked, unranked


def _explained(mark: Mark, submission: Submission) -> str:
    return f"{mark}: {_WHY_UNRANKED[mark]}" if mark in _WHY_UNRANKED else submission.mark_text(mark)


def _is_tied(leader: BoardEntry, other: BoardEntry, score: str) -> bool:
    """Test an entry against the leader. Ranked entries cover the same posts."""
    numbering = Numbering()
    first, second = (map(numbering.verdicts, entry.headlines[score]) for entry in (leader, other))
    return difference(score, list(map(shared, first, second, strict=True))).p_value >= LEVEL
