"""A static page and a Markdown table from a folder of submissions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import write_text
from driftbench_core.pages import render_page
from driftbench_core.text import markdown_text, plain_name, plural

from ..report.sections import tables
from ..report.table import Table
from ..run.marks import Mark
from ..run.results import DatasetInfo
from .paper import reported_figures
from .rankings import BoardEntry, drift_ranking, robust_ranking
from .submission import Submission
from .verify import verify

_DETAILS = ("robustness", "losses", "detection", "contamination")


class Board(NamedTuple):
    title: str
    warnings: list[str]
    rankings: list[Table]
    details: list[tuple[str, list[Table]]]  # by system


def write_leaderboard(folder: Path, datasets: Sequence[Dataset], out: Path) -> list[Board]:
    """Verify and rank the submissions. One that fails stops everything, so that no board has a gap."""
    known = {fingerprint: dataset for dataset in datasets for fingerprint in dataset.manifest.extends}
    known |= {dataset.manifest.fingerprint: dataset for dataset in datasets}
    groups: dict[str, list[BoardEntry]] = {}
    for path in sorted(folder.glob("*.json")):
        submission = Submission.read(path)
        dataset = known.get(submission.dataset.fingerprint)
        try:
            submission = verify(submission, dataset)
        except DriftBenchError as error:
            raise DriftBenchError(f"{path}: {error}") from None
        entry = BoardEntry.of(path.name, submission)
        if dataset:
            submission.dataset = DatasetInfo.of(dataset)
        else:
            submission.marks.append(Mark.UNCHECKED)
        groups.setdefault(submission.dataset.fingerprint, []).append(entry)
    if not groups:
        raise DriftBenchError(f"There are no submissions in {folder}. Make one with `driftbench submit`.")
    boards = [_board(group) for group in sorted(groups.values(), key=lambda group: -group[0].submission.dataset.rows)]
    write_text(out / "index.html", render_page("driftbench_harness.report", "leaderboard.html.jinja", boards=boards))
    parts = ["# DriftBench leaderboard\n"]
    for board in boards:
        parts += [f"## {markdown_text(board.title)}\n", *(f"> {markdown_text(text)}\n" for text in board.warnings)]
        parts += [ranking.markdown() for ranking in board.rankings]
        parts += [table.markdown() for _, system_tables in board.details for table in system_tables]
    write_text(out / "leaderboard.md", "\n".join(parts))
    return boards


def _without_copies(entries: list[BoardEntry]) -> tuple[list[BoardEntry], list[str]]:
    """Keep one entry for each run and name, with a note on each file that is left out."""
    kept: dict[tuple[str, str, str], BoardEntry] = {}
    notes = []
    for entry in sorted(entries, key=lambda entry: entry.submission.created):
        first = kept.setdefault((entry.submission.run_id, entry.verdicts, entry.submission.system), entry)
        if first is not entry:
            notes.append(f"{entry.file} is a copy of {first.file}, and is left out.")
    return list(kept.values()), notes


def _tell_apart(entries: list[BoardEntry]) -> list[str]:
    """Add the file to a name that two entries have, and mark a run that is here under another name.

    Returns a note on other runs with equal predictions. They stay ranked, since two systems can agree on every post.
    """
    names = Counter(plain_name(entry.submission.system) for entry in entries)
    runs: dict[tuple[str, str], Submission] = {}
    alike: dict[str, list[str]] = {}
    for file, submission, verdicts, *_ in entries:
        if names[plain_name(submission.system)] > 1:
            submission.system += f" ({file})"
        if (first := runs.setdefault((submission.run_id, verdicts), submission)) is not submission:
            submission.marks.append(Mark.COPY)
            submission.copy_of = first.system
        if not submission.marks:
            alike.setdefault(verdicts, []).append(submission.system)
    return [f"{' and '.join(systems)} have the same predictions." for systems in alike.values() if len(systems) > 1]


def _board(entries: list[BoardEntry]) -> Board:
    entries, notes = _without_copies(entries)
    notes += _tell_apart(entries)
    submissions = [entry.submission for entry in entries]
    dataset = submissions[0].dataset
    warnings = list(dict.fromkeys(text for run in submissions for text in run.dataset.warnings))
    kind = ", text-only" if dataset.text_only else ""
    title = f"{dataset.name}: {plural(dataset.rows, 'row')}{kind} ({dataset.fingerprint[:12]})"
    is_release = dataset.source == dataset.name == "release"  # a filtered or split part has another name
    reported, printed = reported_figures() if is_release else ([], None)
    rankings = [robust_ranking(entries, notes), drift_ranking(entries, reported, notes)]
    ordered = sorted(submissions, key=lambda run: (-(run.robust_figure or [0])[0], -(run.drift_score or 0), run.system))
    details = [(run.system, [table for table in tables(run) if table.name in _DETAILS]) for run in ordered]
    if printed:
        details.append(("The paper's six systems, as reported", [printed]))
    return Board(title, warnings, [ranking for ranking in rankings if ranking], details)
