"""The judge and attribution tasks: how a detector reasons, and why it errs."""

from collections.abc import Iterator

from driftbench_core.data.rows import CATEGORIES, LABELS

from ...run.results import Run
from ...tasks.attribution import CAUSES
from ...tasks.judge_model import DIMENSIONS, ERROR_CLASSES
from ..chart import Chart, Colour, Series
from ..table import Cell, Number, Table
from .common import Headline, shares, subject, ticks, within, words

TITLE = "Reasoning"


def headlines(run: Run) -> Iterator[Headline]:
    yield from ()


def tables(run: Run) -> Iterator[Table]:
    for make in (_judge, _errors, _attribution):
        yield from make(run)


def charts(run: Run) -> Iterator[Chart]:
    real, fake = Series("Real originals", Colour.REAL), Series("Fake originals", Colour.FAKE)
    scores = within(run, "judge", {real: "R_OI_OT", fake: "F_OI_OT", Series("All rows"): "all"}, DIMENSIONS)
    yield Chart("quality", "Explanation quality", ticks(DIMENSIONS), scores, "Mean score, 1 to 5", is_score=True)
    real, fake = Series("Real rows", Colour.REAL), Series("Fake rows", Colour.FAKE)
    causes = within(run, "judge", {real: "real_errors", fake: "fake_errors"}, ERROR_CLASSES)
    yield Chart(
        "errors",
        "Errors: misperception (left three) and evidence (right three)",
        ticks(ERROR_CLASSES),
        causes,
        "Percent of errors",
    )
    by_cause = within(run, "attribution", {Series("Controlled variants"): "all"}, CAUSES.values())
    yield Chart("attribution", "Attribution by experiment", ticks(CAUSES.values()), by_cause, "Percent of failures")


def _judge(run: Run) -> Iterator[Table]:
    counts = run.counts.get("judge", {})
    quality: list[list[Cell]] = []
    consistency: list[list[Cell]] = []
    for name in filter(counts.get, [*CATEGORIES, "all"]):
        *scores, likeness = (Number.score(run.figure("judge", name, key)) for key in (*DIMENSIONS, "consistency"))
        quality.append([name, counts[name]["n"], *scores, counts[name]["unreadable"], counts[name]["no_verdict"]])
        if counts[name]["pairs"]:
            flips = shares(run, "judge", name, ["flip_rate"])
            consistency.append([name, counts[name]["pairs"], likeness, *flips, counts[name]["consistency_unreadable"]])
    judge = run.settings.models.get("judge", {}).get("name")
    header = ["Category", "Graded", *map(words, DIMENSIONS), "Unreadable", "No verdict"]
    yield Table(
        "quality", f"Explanation quality: {subject(run)}", header, quality, f"Mean scores from 1 to 5, by {judge}."
    )
    header = ["Category", "Pairs", "Consistency", "Verdicts flipped", "Unreadable"]
    note = (
        f"Each variant against its original. Consistency is a mean score from 1 to 5, by {judge}; flips are in percent."
    )
    yield Table("consistency", f"Reasoning consistency: {subject(run)}", header, consistency, note)


def _errors(run: Run) -> Iterator[Table]:
    if not (counts := run.counts.get("judge")):
        return
    slices = [f"{label}_errors" for label in LABELS]
    rows: list[list[Cell]] = [
        [text, *(Number(counts[name][key], None, "{:,}") for name in slices)]
        for key, text in [("n", "Errors judged"), ("unreadable", "Unreadable")]
    ]
    for kind in ("misperception", "evidence"):
        for cause in [kind, *(cause for cause, parent in ERROR_CLASSES.items() if parent == kind)]:
            text = words(kind) if cause == kind else f"{words(kind)}: {words(cause).lower()}"
            rows.append([text, *(Number.percent(run.figure("judge", name, cause)) for name in slices)])
    note = "Percent of the wrong verdicts on variants, as the judge attributes them."
    yield Table("errors", f"Error attribution: {subject(run)}", ["Cause", "Real rows", "Fake rows"], rows, note)


def _attribution(run: Run) -> Iterator[Table]:
    metrics = [*CAUSES.values(), "judge_agreement"]
    counts = run.counts.get("attribution", {})
    rows: list[list[Cell]] = [[name, counts[name]["n"], *shares(run, "attribution", name, metrics)] for name in counts]
    note = (
        "Percent of the variants that fail while their original passes. Either: the varied content and the drifted "
        "evidence each suffice. Both: only together do they make it fail."
    )
    header = ["Category", "Failures", *map(words, metrics)]
    yield Table("attribution", f"Attribution by experiment: {subject(run)}", header, rows, note)
