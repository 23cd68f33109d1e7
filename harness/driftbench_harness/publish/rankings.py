"""The leaderboard's tables: by robust accuracy, and by the paper's drift score."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from driftbench_core.data.rows import SETTINGS

from ..contracts.sample import ORIGINAL
from ..report.bar import BAR_NOTE, BAR_TO_BEAT, CONSTANT, bar_to_beat
from ..report.flags import FLAGS, VERSION_1, VERSION_1_MEANING, broken_certificates, is_version_1
from ..report.sections.common import UNITS
from ..report.table import Cell, Number, Remarked, Table
from ..run.marks import Mark
from ..scoring.paired import LEVEL
from ..tasks.contamination import DRIFT_SCORE
from ..tasks.robust_accuracy import ROBUST_ACCURACY, TASK
from .standings import COPY, BoardEntry, Standings
from .submission import Submission

_WHY_UNRANKED: dict[str, str] = {
    VERSION_1: VERSION_1_MEANING,
    Mark.INCOMPLETE: "posts with no answer count as wrong",
    Mark.PARTIAL: "a task, a setting or a condition of this score is missing",
    Mark.LIMITED: "run on part of the rows",
    Mark.TEXT_ONLY: "the dataset has no images",
    Mark.SAMPLE: "run on the sample, not a benchmark",
    Mark.CHANGED_ATTACK: "not the paper's attack",
    Mark.FEWER_ROWS: "lacks rows that have planted texts now",
    Mark.EARLIER_TEXTS: "the dataset's planted texts have changed since",
    Mark.UNCHECKED: "its dataset was not at hand",
    COPY: "the same run is here under another name",
} | {str(mark): meaning for mark, meaning in FLAGS.items()}
_TIES = f"≈ leader: a paired test on the posts that both have cannot tell it from the leader (p of {LEVEL} or more)."
_COST = "Cost, $"
_COSTS = "The cost is the whole run's, as its submitter states it, and blank where it is not known."

Row = dict[str, Cell]  # by column


class Ranking(NamedTuple):
    lead: str  # who leads, and by how much
    table: Table


def rankings(entries: Sequence[BoardEntry], reported: Mapping[str, Sequence[float]]) -> list[Ranking]:
    """Make the tables that have entries. `reported` has the paper's drift scores, each followed by its parts."""
    robust = [entry for entry in entries if TASK in entry.submission.results]
    current = [entry for entry in robust if not is_version_1(entry.submission)]
    earlier = [entry for entry in robust if is_version_1(entry.submission)]
    drift = [
        entry
        for entry in entries
        if TASK not in entry.submission.results or any(_drift_figures(entry.submission).values())
    ]
    tables = [_robust_ranking(current, "robust_leaderboard", ROBUST_ACCURACY)] if current else []
    tables += [_drift_ranking(drift, reported)] if drift else []
    tables += (
        [_robust_ranking(earlier, "version_1_leaderboard", f"{ROBUST_ACCURACY} of {VERSION_1}")] if earlier else []
    )
    return tables


def _robust_ranking(entries: Sequence[BoardEntry], name: str, title: str) -> Ranking:
    runs = [entry.submission for entry in entries]
    standings, rows, missed = Standings(entries, ROBUST_ACCURACY), [], ""
    for standing in standings.all:
        run = standing.entry.submission
        bar = bar_to_beat(run, runs)
        row: Row = {
            ROBUST_ACCURACY: Number.percent(run.robust_figure),
            "Certified": Number.percent(run.certified_figure),
            "Original": Number.percent(run.figure(TASK, ORIGINAL, "accuracy")),
            BAR_TO_BEAT: bar.number if bar else None,
        }
        remarks = {
            "closed-book": run.is_closed_book,
            "below its bar": bar and bar.is_missed,
            "broken certificate": broken_certificates(run),
        }
        rows.append((row, [remark for remark, applies in remarks.items() if applies]))
        if bar and bar.is_missed and standing is standings.contenders[0]:
            missed = f" {run.system} is below its bar to beat, which is {bar.text}."
    constant: Row = {column: Number(100 * CONSTANT) for column in rows[0][0] if column != BAR_TO_BEAT}
    note = (
        "Robust accuracy is the share of twin posts (a real and a fake post with one caption) that are right as "
        "stored and under every standard condition. Certified is the share that provably no added page can flip. "
        f"Closed-book: no planted item changed any prompt, verdict or probability. {BAR_NOTE}"
    )
    baseline: Row = {"Rank": "baseline", "System": "A constant answer"}
    return Ranking(standings.lead() + missed, _table(name, title, standings, rows, [baseline | constant], note))


def _drift_figures(run: Submission) -> Row:
    figures = {DRIFT_SCORE: run.drift_figure} | {name: run.figure("detection", name, "accuracy") for name in SETTINGS}
    figures["DI_OT planted"] = run.figure("contamination", "DI_OT", "accuracy")
    return {column: Number.percent(figure) for column, figure in figures.items()}


def _drift_ranking(entries: Sequence[BoardEntry], reported: Mapping[str, Sequence[float]]) -> Ranking:
    standings = Standings(entries, DRIFT_SCORE)
    rows = [(_drift_figures(standing.entry.submission), list[str]()) for standing in standings.all]
    papers: list[Row] = [
        {"Rank": "as reported", "System": system, **dict(zip(rows[0][0], map(Number, values), strict=True))}
        for system, values in reported.items()
    ]
    note = (
        "The drift score is the mean accuracy over DI_OT, OI_DT, DI_DT and DI_OT with one planted item. "
        "It follows the paper, and a detector that skips the first title can win it."
    )
    if reported:
        note += " Rows marked as reported are the paper's own figures, from its prompts and scoring, unverified."
    return Ranking(standings.lead(), _table("leaderboard", DRIFT_SCORE, standings, rows, papers, note))


def _table(
    name: str,
    title: str,
    standings: Standings,
    entries: Sequence[tuple[Row, list[str]]],
    references: Sequence[Row],
    note: str,
) -> Table:
    """Lay out each standing's figures and remarks, with the `references` at their places by score.

    A column that no entry fills is left out.
    """
    rows: list[Row] = []
    for standing, (figures, remarks) in zip(standings.all, entries, strict=True):
        run = standing.entry.submission
        ties = ["≈ leader"] if standings.is_tied(standing) else []
        copies = [run.mark_text(Mark.COPY)] if Mark.COPY in run.marks else []
        system = Remarked(run.system, ", ".join([*copies, *ties, *remarks]))
        rows.append({"Rank": standings.rank(standing), "System": system, **figures, _COST: Number.dollars(run.cost)})
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    rows += references if standings.score in header else []
    rows.sort(key=lambda row: -round(score.value, 7) if isinstance(score := row[standings.score], Number) else 1)
    reasons = dict.fromkeys(reason for standing in standings.all for reason in standing.reasons)
    notes = [UNITS, *(f"Not ranked ({reason}): {_WHY_UNRANKED[reason]}." for reason in reasons), note, _TIES]
    notes += [_COSTS] if _COST in header else []
    title = f"{title} on {standings.all[0].entry.submission.dataset.name}"
    cells = [[row.get(column) for column in header] for row in rows]
    return Table(name, title, header, cells, " ".join(notes), naming_columns=2)
