"""Commands on finished runs: `report`, `submit`, `verify`, `leaderboard` and `compare`."""

import sys
from pathlib import Path
from typing import Any

from . import flags
from .flags import Args, command, flag

_RUN: dict[str, Any] = {
    "nargs": "?",
    "type": Path,
    "metavar": "RUN_DIR",
    "help": "a run folder (default: the newest in ./runs)",
}
_FORMATS = ["md", "csv", "tex", "pdf", "svg"]
_SUBMISSIONS = Path("submissions")


def register(commands: Any) -> None:
    parser = command(commands, "report", report)
    parser.add_argument("run", **_RUN)
    flag(parser, "--dataset", "where the run's dataset is now, if it has moved", metavar="DIR_OR_HUB_ID")
    flag(parser, "--out", "the page (default: report.html in the run folder)", type=Path, metavar="FILE")
    text = f"also write tables and figures to an export folder beside it: any of {','.join(_FORMATS)} (default: all)"
    flag(parser, "--export", text, nargs="?", const=_FORMATS, default=[], type=flags.names, metavar="FORMATS")

    parser = command(commands, "submit", submit)
    parser.add_argument("run", **_RUN)
    flag(parser, "--out", "the submission (default: a new file in ./submissions)", type=Path, metavar="FILE")
    flag(parser, "--name", "the system's name (default: the model's, or the predictions file's)")
    flag(parser, "--hub-dataset", "the dataset's Hub id, for the .eval_results form", metavar="ORG/NAME")
    flag(parser, "--overwrite", "replace another run's submission", action="store_true")

    parser = command(commands, "verify", verify)
    parser.add_argument("file", type=Path, help="a submission")
    flags.add_dataset(parser)

    parser = command(commands, "leaderboard", leaderboard)
    parser.add_argument("folder", nargs="?", type=Path, default=_SUBMISSIONS, help="default: ./submissions")
    text = "a dataset to verify against; repeat it for several (./driftbench and the sample are always tried)"
    flag(parser, "--dataset", text, action="append", default=[], metavar="DIR_OR_HUB_ID")
    flag(
        parser, "--out", "the folder for the page and the table", type=Path, default=Path("leaderboard"), metavar="DIR"
    )

    parser = command(commands, "compare", compare)
    for name in "AB":
        parser.add_argument(name, type=Path, help="a run folder or a submission")


def report(args: Args) -> None:
    """Write a run's report as one offline HTML file."""
    from driftbench_core.dataset import Dataset
    from driftbench_core.errors import DriftBenchError

    from ..report.page import export_files, write_report
    from ..runs import Run

    if unknown := set(args.export) - set(_FORMATS):
        raise DriftBenchError(f"Cannot export {', '.join(unknown)}. The formats: {', '.join(_FORMATS)}.")
    run = Run.load(args.run)
    try:
        out = write_report(run, Dataset(args.dataset or run.dataset.location), args.out)
    except DriftBenchError as error:
        if args.dataset:
            raise
        print(f"The report will show no posts. {error}", file=sys.stderr)
        out = write_report(run, None, args.out)
    if args.export:
        export_files(run, args.export, out.parent / "export")
        print(f"Tables and figures: {out.parent / 'export'}")
    print(f"Report: {out}")


def submit(args: Args) -> None:
    """Turn a run into one self-contained submission file."""
    from driftbench_core.dataset import HUB_ID
    from driftbench_core.text import slug

    from ..publish.submission import Submission, write_submission
    from ..publish.verify import verify
    from ..runs import Run

    run = Run.load(args.run)
    verify(submission := Submission.of(run, args.name), None)
    out = args.out or _SUBMISSIONS / f"{slug(submission.system)}-{run.run_id[:8]}.json"
    location = run.dataset.location or ""
    dataset_id = args.hub_dataset or (
        location if HUB_ID.fullmatch(location) else f"unpublished/{slug(run.dataset.name)}"
    )
    written = write_submission(submission, out, dataset_id, overwrite=args.overwrite)
    print(f"Submission of {submission.system} on {run.dataset.name}, from {run.folder}:", *written, sep="\n  ")
    _show_marks(submission.marks)


def verify(args: Args) -> None:
    """Recompute a submission's figures from its predictions, against its dataset."""
    from driftbench_core.dataset import Dataset
    from driftbench_core.files import read_stored

    from ..publish.submission import Submission
    from ..publish.verify import verify

    verify(submission := read_stored(args.file, Submission), dataset := Dataset(args.dataset))
    print(f"Verified on {dataset.manifest.name}: every figure follows from the predictions.")
    _show_marks(submission.marks)


def leaderboard(args: Args) -> None:
    """Verify a folder of submissions and rank them, as a page and as Markdown."""
    from driftbench_core.dataset import DEFAULT_FOLDER, SAMPLE_FOLDER, Dataset
    from driftbench_core.manifest import MANIFEST

    from ..publish.leaderboard import write_leaderboard

    at_hand = [folder for folder in (DEFAULT_FOLDER, SAMPLE_FOLDER) if (folder / MANIFEST).exists()]
    for board in write_leaderboard(args.folder, [Dataset(where) for where in at_hand + args.dataset], args.out):
        print(board.ranking.terminal(), end="\n\n")
    print(f"Leaderboard: {args.out / 'index.html'} and {args.out / 'leaderboard.md'}")


def compare(args: Args) -> None:
    """Say whether two runs differ, by a paired test."""
    from driftbench_core.files import read_stored

    from ..publish.compare import compare, comparison_table
    from ..publish.submission import Submission
    from ..runs import RESULTS, Run

    first, second = (
        read_stored(path, Submission) if path.is_file() and path.name != RESULTS else Run.load(path)
        for path in (args.A, args.B)
    )
    print(comparison_table(first, second, compare(first, second)).terminal())


def _show_marks(marks: list[str]) -> None:
    if marks:
        print(f"It is marked, and will not be ranked with full runs: {', '.join(marks)}.")
