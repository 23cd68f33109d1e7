"""A static page and a Markdown table from a folder of submissions."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import SETTINGS
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest, write_text
from driftbench_core.pages import render_page
from driftbench_core.text import markdown_text, plain_name

from ..report.sections import METRICS, tables
from ..report.table import Cell, Number, Table
from ..run.results import DatasetInfo
from .submission import Submission
from .verify import verify

_HEADER = ["Rank", "System", "Status", "Drift score", *SETTINGS, "DI_OT planted"]
_NOTE = (
    "Accuracy in percent, with 95% intervals clustered by article. The drift score is the mean over DI_OT, OI_DT, "
    "DI_DT and DI_OT with one planted item. Only full, verified runs are ranked; near ranks may not differ."
)
_PAPER_NOTE = (
    "Rows marked as reported are the paper's own figures, from its prompts and scoring, and were not verified."
)


class Entry(NamedTuple):
    file: str
    submission: Submission  # without its predictions, which are large
    verdicts: str  # their digest, in which the order of the rows does not count


class Board(NamedTuple):
    title: str
    warnings: list[str]
    ranking: Table
    details: list[tuple[str, list[Table]]]  # by system


def write_leaderboard(folder: Path, datasets: Sequence[Dataset], out: Path) -> list[Board]:
    """One submission that fails its check stops everything: a board is never published with a gap."""
    known = {fingerprint: dataset for dataset in datasets for fingerprint in dataset.manifest.extends}
    known |= {dataset.manifest.fingerprint: dataset for dataset in datasets}
    groups: dict[str, list[Entry]] = {}
    for path in sorted(folder.glob("*.json")):
        submission = Submission.read(path)
        dataset = known.get(submission.dataset.fingerprint)
        try:
            submission = verify(submission, dataset)
        except DriftBenchError as error:
            raise DriftBenchError(f"{path}: {error}") from None
        verdicts = digest(sorted((o.id, o.dose, o.prediction or "") for o in submission.outcomes() if o.is_verdict))
        submission.predictions = []
        if dataset:
            submission.dataset = DatasetInfo.of(dataset)
        else:
            submission.marks.append("not checked against its dataset")
        groups.setdefault(submission.dataset.fingerprint, []).append(Entry(path.name, submission, verdicts))
    if not groups:
        raise DriftBenchError(f"There are no submissions in {folder}. Make one with `driftbench submit`.")
    boards = [_board(group) for group in sorted(groups.values(), key=lambda group: -group[0].submission.dataset.rows)]
    write_text(out / "index.html", render_page("driftbench_harness.report", "leaderboard.html.jinja", boards=boards))
    parts = ["# DriftBench leaderboard\n"]
    for board in boards:
        parts += [f"## {markdown_text(board.title)}\n", *(f"> {markdown_text(text)}\n" for text in board.warnings)]
        parts.append(board.ranking.markdown())
        parts += [table.markdown() for _, some in board.details for table in some]
    write_text(out / "leaderboard.md", "\n".join(parts))
    return boards


def _without_copies(entries: list[Entry]) -> tuple[list[Entry], list[str]]:
    """One entry for each run and name, and a note on each file that is left out."""
    kept: dict[tuple[str, str, str], Entry] = {}
    notes = []
    for entry in sorted(entries, key=lambda entry: entry.submission.created):
        first = kept.setdefault((entry.submission.run_id, entry.verdicts, entry.submission.system), entry)
        if first is not entry:
            notes.append(f"{entry.file} is a copy of {first.file}, and is left out.")
    return list(kept.values()), notes


def _tell_apart(entries: list[Entry]) -> list[str]:
    """Add the file to a name that two entries have, and mark a run that is here under another name.

    Returns a note on other runs with equal predictions. They stay ranked, since two systems can agree on every post.
    """
    names = Counter(plain_name(entry.submission.system) for entry in entries)
    runs: dict[tuple[str, str], Submission] = {}
    alike: dict[str, list[str]] = {}
    for file, submission, verdicts in entries:
        if names[plain_name(submission.system)] > 1:
            submission.system += f" ({file})"
        if (first := runs.setdefault((submission.run_id, verdicts), submission)) is not submission:
            submission.marks.append(f"copy of {first.system}")
        if not submission.marks:
            alike.setdefault(verdicts, []).append(submission.system)
    return [f"{' and '.join(systems)} have the same predictions." for systems in alike.values() if len(systems) > 1]


def _board(entries: list[Entry]) -> Board:
    entries, notes = _without_copies(entries)
    notes += _tell_apart(entries)
    submissions = [entry.submission for entry in entries]
    dataset = submissions[0].dataset
    warnings = list(dict.fromkeys(text for one in submissions for text in one.dataset.warnings))
    kind = ", text-only" if dataset.text_only else ""
    title = f"{dataset.name}: {dataset.rows:,} rows{kind} ({dataset.fingerprint[:12]})"
    submissions.sort(key=lambda one: (bool(one.marks), -(one.drift_score or 0), one.system))
    scores = [round(one.drift_score or 0, 9) for one in submissions if not one.marks]
    rows: list[list[Cell]] = []
    for place, one in enumerate(submissions):
        figures = [one.figure("detection", name, "accuracy") for name in SETTINGS]
        figures.append(one.figure("contamination", "DI_OT", "accuracy"))
        rank = None if one.marks else scores.index(scores[place]) + 1
        status = ", ".join(one.marks) or "verified"
        rows.append([rank, one.system, status, *map(Number.percent, [one.drift_figure, *figures])])
    details = [
        (one.system, [t for t in tables(one) if t.name in ("detection", "contamination")]) for one in submissions
    ]
    if dataset.source == "release":
        reported, printed = _paper()
        rows[len(scores) : len(scores)] = reported
        details.append(("The paper's six systems, as reported", [printed]))
        notes.append(_PAPER_NOTE)
    ranking = Table("leaderboard", f"Ranking on {dataset.name}", _HEADER, rows, " ".join([_NOTE, *notes]))
    return Board(title, warnings, ranking, details)


def _paper() -> tuple[list[list[Cell]], Table]:
    """The paper's systems as rows of the ranking, and its Tables 2 and 5."""
    systems: dict[str, dict[str, list[float]]] = tomllib.loads((files(__package__) / "paper.toml").read_text())
    accuracies = {
        # Where only the two recalls are printed, the classes are the same size.
        system: [
            fmean(found[name]) if len(found[name]) == 2 else found[name][0]
            for name in (*SETTINGS, "DI_OT_contaminated")
        ]
        for system, found in systems.items()
    }
    ranked = sorted(accuracies.items(), key=lambda item: -fmean(item[1][1:]))
    rows: list[list[Cell]] = [
        [None, system, "as reported", *map(Number, [fmean(found[1:]), *found])] for system, found in ranked
    ]
    printed: list[list[Cell]] = [
        [system, name.replace("_contaminated", " planted"), *map(Number, figures)]
        for system, found in systems.items()
        for name, figures in found.items()
        if len(figures) > 2
    ]
    header = ["System", "Setting", *list(METRICS.values())[:-1]]
    note = "SNIFFER's unreadable replies were dropped, not counted as wrong."
    return rows, Table("paper", "The paper's Tables 2 and 5, as reported", header, printed, note)
