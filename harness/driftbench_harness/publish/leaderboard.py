"""A static page and a Markdown table from a folder of submissions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError, explain
from driftbench_core.files import write_text
from driftbench_core.pages import render_page
from driftbench_core.text import markdown_text, plain_name, plural, replace_surrogates, single_line

from ..report.sections import tables
from ..report.table import Table
from ..run.marks import Mark
from ..run.results import DatasetInfo
from .paper import RELEASE_ROWS, reported_figures
from .rankings import Ranking, rankings
from .standings import BoardEntry
from .submission import Submission
from .verify import verify

_DETAILS = ("robustness", "losses", "detection", "contamination")


class Board(NamedTuple):
    title: str
    warnings: list[str]
    rankings: list[Ranking]
    notes: list[str]
    details: list[tuple[str, list[Table]]]  # by system


def write_leaderboard(folder: Path, datasets: Sequence[Dataset], out: Path) -> tuple[list[Board], list[str]]:
    """Verify and rank the submissions. Return the boards, and a line on each bad file, which the pages also name."""
    known = {fingerprint: dataset for dataset in datasets for fingerprint in dataset.manifest.extends}
    known |= {dataset.manifest.fingerprint: dataset for dataset in datasets}
    groups: dict[str, list[BoardEntry]] = {}
    rejected = []
    for path in sorted(folder.glob("*.json")):
        try:
            entry = _verified(path, known)
        except Exception as error:  # anyone may send a file, and no fault in it may stop the others
            cause = explain(error).replace(str(path), "it")  # the page is published, and the folder is private
            rejected.append(replace_surrogates(single_line(f"{path.name}: {cause}")))
        else:
            groups.setdefault(entry.submission.dataset.fingerprint, []).append(entry)
    if not (groups or rejected):
        raise DriftBenchError(f"There are no submissions in {folder}. Make one with `driftbench submit`.")
    boards = [_board(group) for group in sorted(groups.values(), key=lambda group: -group[0].submission.dataset.rows)]
    page = render_page("driftbench_harness.report", "leaderboard.html.jinja", boards=boards, rejected=rejected)
    write_text(out / "index.html", page)
    write_text(out / "leaderboard.md", _markdown(boards, rejected))
    return boards, rejected


def _verified(path: Path, datasets: Mapping[str, Dataset]) -> BoardEntry:
    submission = Submission.read(path)
    dataset = datasets.get(submission.dataset.fingerprint)
    submission = verify(submission, dataset)
    if dataset:
        submission.dataset = DatasetInfo.of(dataset)
    else:
        submission.marks.append(Mark.UNCHECKED)
    return BoardEntry.of(replace_surrogates(path.name), submission)


def _markdown(boards: list[Board], rejected: list[str]) -> str:
    parts = ["# DriftBench leaderboard\n", *(f"> Left out: {markdown_text(text)}\n" for text in rejected)]
    for board in boards:
        parts += [f"## {markdown_text(board.title)}\n", *(f"> {markdown_text(text)}\n" for text in board.warnings)]
        parts += [ranking.table.markdown(ranking.lead) for ranking in board.rankings]
        parts += [f"{markdown_text(note)}\n" for note in board.notes]
        parts += [table.markdown() for _, system_tables in board.details for table in system_tables]
    return "\n".join(parts)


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
    reported, printed = reported_figures() if _is_full_release(dataset) else ({}, None)
    ordered = sorted(submissions, key=lambda run: run.system)
    details = [(run.system, [table for table in tables(run) if table.name in _DETAILS]) for run in ordered]
    if printed:
        details.append(("The paper's six systems, as reported", [printed]))
    return Board(title, warnings, rankings(entries, reported), notes, details)


def _is_full_release(dataset: DatasetInfo) -> bool:
    """Tell whether this is what the paper measured. A filtered or split part has another name."""
    return dataset.source == dataset.name == "release" and not dataset.text_only and dataset.rows == RELEASE_ROWS
