"""Commands on finished runs: `report`, `submit`, `verify` and `leaderboard`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftbench_core.defaults import DEFAULT_FOLDER, SAMPLE_FOLDER
from driftbench_core.terminal import echo, warn
from driftbench_core.text import slug

from ..options import values
from . import flags
from .flags import Args, command, flag

if TYPE_CHECKING:
    from driftbench_core.data.dataset import Dataset

    from ..report.bar import Bar
    from ..run.results import Run

_RUN: dict[str, Any] = {
    "nargs": "?",
    "type": Path,
    "metavar": "RUN_DIR",
    "help": "the folder of a run or a study (default: the newest in ./runs)",
}
_MOVED = "where the run's dataset is now, if it has moved"
_FORMATS = ["md", "csv", "tex", "pdf", "svg"]
_SUBMISSIONS = Path("submissions")


def register(commands: Any) -> None:
    parser = command(commands, "report", report)
    parser.add_argument("run", **_RUN)
    flag(parser, "--dataset", _MOVED, metavar="DIR_OR_HUB_ID")
    flag(parser, "--out", "the page (default: report.html in the run folder)", type=Path, metavar="FILE")
    text = f"also write tables and figures to an export folder beside it: any of {','.join(_FORMATS)} (default: all)"
    flag(parser, "--export", text, nargs="?", const=_FORMATS, default=[], type=values.names, metavar="FORMATS")
    text = "the most wrong verdicts to show, or all (default: 200)"
    flag(parser, "--failures", text, type=_count_or_all, default=argparse.SUPPRESS, metavar="N")

    parser = command(commands, "submit", submit)
    parser.add_argument("run", **_RUN)
    flag(parser, "--dataset", _MOVED, metavar="DIR_OR_HUB_ID")
    flag(parser, "--out", "the submission (default: a new file in ./submissions)", type=Path, metavar="FILE")
    flag(parser, "--name", "the system's name (default: the model's, or the predictions file's)")
    flag(parser, "--hub-dataset", "the dataset's Hub id, for the .eval_results form", metavar="ORG/NAME")
    flag(parser, "--overwrite", "replace another run's submission", action="store_true")

    parser = command(commands, "verify", verify)
    parser.add_argument("file", type=Path, help="a submission")
    flags.add_options(parser, "dataset")

    parser = command(commands, "leaderboard", leaderboard)
    parser.add_argument("folder", nargs="?", type=Path, default=_SUBMISSIONS, help="default: ./submissions")
    text = "a dataset to verify against; repeat it for several (./driftbench and the sample are always tried)"
    flag(parser, "--dataset", text, action="append", default=[], metavar="DIR_OR_HUB_ID")
    text = "the folder for the page and the table"
    flag(parser, "--out", text, type=Path, default=Path("leaderboard"), metavar="DIR")


def _count_or_all(text: str) -> int | None:
    return None if text == "all" else values.positive(text)


def report(args: Args) -> None:
    """Write a run's report as one offline HTML file."""
    from driftbench_core.errors import DriftBenchError

    from ..report.failures import MAX_FAILURES
    from ..report.page import export_files, write_report

    if unknown := set(args.export) - set(_FORMATS):
        raise DriftBenchError(f"Cannot export {', '.join(unknown)}. The formats: {', '.join(_FORMATS)}.")
    for stored in _runs(args):
        run, dataset = _with_dataset(stored, args.dataset, "The report will show no posts.")
        out = write_report(run, dataset, args.out, getattr(args, "failures", MAX_FAILURES))
        if args.export:
            export_files(run, args.export, out.parent / "export")
            echo(f"Tables and figures: {out.parent / 'export'}")
        echo(f"Report: {out}")


def _runs(args: Args) -> list[Run]:
    from driftbench_core.errors import DriftBenchError

    from ..studies.runs import find_runs

    runs = find_runs(args.run)
    if len(runs) > 1 and (args.out or getattr(args, "name", None)):
        folders = "".join(f"\n  {run.folder}" for run in runs)
        raise DriftBenchError(f"--out and --name are for a single run. Name one of this study's:{folders}")
    return runs


def submit(args: Args) -> None:
    """Turn a run into one self-contained submission file."""
    from driftbench_core.data.location import HUB_ID

    from ..publish.submission import Submission, write_submission
    from ..publish.verify import verify
    from ..report.bar import bar_to_beat, closed_book_runs_beside

    for run in _runs(args):
        if args.dataset or run.dataset.stand_in_images is None:
            run, _ = _with_dataset(run, args.dataset, "The card cannot say whether the images are stand-ins.")
        submission = verify(Submission.of(run, args.name), None)
        out = args.out or _SUBMISSIONS / f"{slug(submission.system)}-{run.run_id[:8]}.json"
        location = run.dataset.location or ""
        hub_id = location if HUB_ID.fullmatch(location) else f"unpublished/{slug(run.dataset.name)}"
        bar = bar_to_beat(run, closed_book_runs_beside(run))
        written = write_submission(submission, out, args.hub_dataset or hub_id, bar, overwrite=args.overwrite)
        echo(f"Submission of {submission.system} on {run.dataset.name}, from {run.folder}:")
        echo(*(f"  {path}" for path in written))
        _show_caveats(submission, bar)


def verify(args: Args) -> None:
    """Recompute a submission's figures from its predictions, against its dataset."""
    from driftbench_core.data.dataset import Dataset

    from ..publish.submission import Submission
    from ..publish.verify import verify
    from ..report.bar import bar_to_beat
    from ..report.summary import headlines

    submission = verify(Submission.read(args.file), dataset := Dataset(args.dataset))
    echo(f"Verified on {dataset.manifest.name}: every figure follows from the predictions.")
    echo(*headlines(submission, bar := bar_to_beat(submission, [])))
    _show_caveats(submission, bar)


def leaderboard(args: Args) -> int:
    """Verify a folder of submissions and rank them, as a page and as Markdown."""
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.data.manifest import MANIFEST

    from ..publish.leaderboard import write_leaderboard

    at_hand = [folder for folder in (DEFAULT_FOLDER, SAMPLE_FOLDER) if (folder / MANIFEST).exists()]
    boards, rejected = write_leaderboard(args.folder, [Dataset(where) for where in at_hand + args.dataset], args.out)
    for board in boards:
        echo(*(f"{lead}\n\n{table.terminal()}\n" for lead, table in board.rankings), *board.notes, *board.warnings)
    echo(f"Leaderboard: {args.out / 'index.html'} and {args.out / 'leaderboard.md'}")
    for text in rejected:
        warn(f"LEFT OUT: {text}")
    return 1 if rejected else 0


def _with_dataset(run: Run, named: str | None, consequence: str) -> tuple[Run, Dataset | None]:
    """Open the run's dataset and add its facts. If it is gone, warn; but a fault in a `named` dataset raises."""
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.errors import DriftBenchError

    try:
        dataset = Dataset(named or run.dataset.location)
        return run.with_facts_of(dataset), dataset
    except DriftBenchError as error:
        if named:
            raise
        warn(f"{consequence} {error}")
        return run, None


def _show_caveats(run: Run, bar: Bar | None) -> None:
    from ..report.doubts import ranking_doubts

    for text in (*ranking_doubts(run, bar), *run.dataset.warnings):
        echo(text)
