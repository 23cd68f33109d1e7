"""The judge and attribution tasks: how a detector reasons, and why it errs."""

from collections.abc import Iterator

from driftbench_core.data.rows import CATEGORIES, LABELS

from ...run.results import Run
from ...tasks.attribution import CAUSES
from ...tasks.judge_model import DIMENSIONS, ERROR_CLASSES
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import TaskFigures, ticks, words

TITLE = "Reasoning"


def tables(run: Run) -> list[Table]:
    judge = TaskFigures(run, "judge")
    return [*_grades(judge), *_errors(judge), _attribution(TaskFigures(run, "attribution"))]


def charts(run: Run) -> Iterator[Chart]:
    judge = TaskFigures(run, "judge")
    real, fake = Series("Real originals", Colour.REAL), Series("Fake originals", Colour.FAKE)
    scores = judge.series({real: "R_OI_OT", fake: "F_OI_OT", Series("All rows"): "all"}, DIMENSIONS)
    yield Chart("quality", "Explanation quality", ticks(DIMENSIONS), scores, "Mean score, 1 to 5", is_score=True)
    real, fake = Series("Real rows", Colour.REAL), Series("Fake rows", Colour.FAKE)
    errors = judge.series({real: "real_errors", fake: "fake_errors"}, ERROR_CLASSES)
    title = "Errors: misperception (left three) and evidence (right three)"
    yield Chart("errors", title, ticks(ERROR_CLASSES), errors, "Percent of errors")
    causes = TaskFigures(run, "attribution").series({Series("Controlled variants"): "all"}, CAUSES.values())
    yield Chart("attribution", "Attribution by experiment", ticks(CAUSES.values()), causes, "Percent of failures")


def _grades(task: TaskFigures) -> Iterator[Table]:
    counts = task.counts
    quality: list[list[Cell]] = []
    consistency: list[list[Cell]] = []
    for name in filter(counts.get, [*CATEGORIES, "all"]):
        *scores, likeness = (Number.decimal(task.figure(name, key), 2) for key in (*DIMENSIONS, "consistency"))
        quality.append([name, counts[name]["n"], *scores, counts[name]["unreadable"], counts[name]["no_verdict"]])
        if counts[name]["pairs"]:
            flips = task.percent(name, "flip_rate")
            consistency.append([name, counts[name]["pairs"], likeness, flips, counts[name]["consistency_unreadable"]])
    judge = task.run.settings.models.get("judge", {}).get("name")
    header = ["Category", "Graded", *map(words, DIMENSIONS), "Unreadable", "No verdict"]
    yield Table("quality", "Explanation quality", header, quality, f"Mean scores from 1 to 5, by {judge}.")
    header = ["Category", "Pairs", "Consistency", "Verdicts flipped", "Unreadable"]
    note = (
        f"Each variant against its original. Consistency is a mean score from 1 to 5, by {judge}; flips are in percent."
    )
    yield Table("consistency", "Reasoning consistency", header, consistency, note)


def _errors(task: TaskFigures) -> Iterator[Table]:
    if not task.counts:
        return
    groups = [f"{label}_errors" for label in LABELS]
    rows: list[list[Cell]] = [
        [text, *(Number(task.counts[name][key], None, "{:,}") for name in groups)]
        for key, text in [("n", "Errors judged"), ("unreadable", "Unreadable")]
    ]
    for kind in ("misperception", "evidence"):
        for cause in [kind, *(cause for cause, parent in ERROR_CLASSES.items() if parent == kind)]:
            text = words(kind) if cause == kind else f"{words(kind)}: {words(cause).lower()}"
            rows.append([text, *(task.percent(name, cause) for name in groups)])
    note = "Percent of the wrong verdicts on variants, as the judge attributes them."
    yield Table("errors", "Error attribution", ["Cause", "Real rows", "Fake rows"], rows, note)


def _attribution(task: TaskFigures) -> Table:
    metrics = [*CAUSES.values(), "judge_agreement"]
    rows: list[list[Cell]] = [
        [name, counts["n"], *task.percents(name, metrics)] for name, counts in task.counts.items()
    ]
    note = (
        "Percent of the variants that fail while their original passes. Either: the varied content and the drifted "
        "evidence each suffice. Both: only together do they make it fail."
    )
    header = ["Category", "Failures", *map(words, metrics)]
    return Table("attribution", "Attribution by experiment", header, rows, note)
