"""Commands for systems that run elsewhere: `export`, `score` and `lm-eval-path`."""

from pathlib import Path
from typing import Any

from driftbench_core.terminal import echo
from driftbench_core.text import plural

from ..options import EvalOptions
from . import flags
from .evaluate import show
from .flags import Args, command, flag

_PLAN_OPTIONS = ("dataset", "limit", "dose", "position", "channel", "setting", "attacks")


def register(commands: Any) -> None:
    parser = command(commands, "export", export)
    flags.add_options(parser, *_PLAN_OPTIONS, tasks="detection, contamination, robustness (default: the first two)")
    flag(parser, "--out", "a new folder (default: ./posts)", type=Path, default=Path("posts"), metavar="DIR")

    parser = command(commands, "score", score)
    text = "CSV, JSON or JSON Lines with id and prediction; or the authors' result files or folders"
    parser.add_argument("predictions", nargs="+", type=Path, help=text)
    text = "detection, contamination, robustness (default: those that the predictions cover)"
    flags.add_options(parser, *_PLAN_OPTIONS, tasks=text)
    flags.add_table_options(parser)
    flags.add_options(parser, "output_path", name="the system's name (default: the file's)")
    flags.add_tables(parser)

    command(commands, "lm-eval-path", lm_eval_path)


def export(args: Args) -> None:
    """Write the posts exactly as each task shows them, for an outside system."""
    from driftbench_core.data.dataset import Dataset

    from ..outside.export import POSTS, export
    from ..run.plan import Plan

    plan = Plan(Dataset(flags.dataset_of(args)), EvalOptions(**flags.given_options(args), searches=False))
    posts = plural(export(plan, args.out), "post")
    echo(f"Wrote {posts} of {plan.dataset.manifest.name} to {args.out / POSTS}.", *plan.notes)
    echo("Show the system only the caption, the image and the evidence, and return the id with each prediction.")


def score(args: Args) -> int:
    """Score another system's predictions into a run folder."""
    from driftbench_core.data.dataset import Dataset

    from ..outside.score import score_files
    from ..user_code import running_files_once

    options = EvalOptions(**flags.given_options(args), searches=False)
    with running_files_once():
        run = score_files(args.predictions, Dataset(flags.dataset_of(args)), options, args.labels, args.encoding)
    return show(run, tables=args.tables)


def lm_eval_path(_: Args) -> None:
    """Print the folder to give to `lm_eval --include_path`."""
    echo(Path(__file__).parent.parent / "outside" / "lm_eval_tasks")
