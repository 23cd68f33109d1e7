"""`driftbench eval`."""

from typing import TYPE_CHECKING, Any

from driftbench_core.terminal import echo, warn
from driftbench_core.text import dollars, plural

from ..options import EvalOptions, options_of
from . import flags
from .flags import Args, command, flag

if TYPE_CHECKING:
    from ..run.dry_run import DryRun
    from ..run.results import Run


def register(commands: Any) -> None:
    parser = command(commands, "eval", evaluate)
    flags.add_options(parser, *options_of(EvalOptions))
    flags.add_tables(parser)
    flag(parser, "--dry-run", "show a prompt, and the calls, tokens and dollars to come", action="store_true")


def evaluate(args: Args) -> int:
    """Evaluate a model or a detector."""
    from ..run import evaluation

    arguments: dict[str, Any] = flags.given_options(args) | {"dataset": flags.dataset_of(args)}
    if args.dry_run:
        _show_dry_run(evaluation.dry_run(**arguments))
        return 0
    return show(evaluation.evaluate(**arguments), tables=args.tables)


def show(run: Run, *, tables: bool) -> int:
    """Print a run, and give the exit code."""
    from ..report import sections
    from ..report.summary import summary

    if tables:
        for table in sections.tables(run):
            echo(table.terminal(), "")
    echo(*summary(run, in_full=tables))
    if not run.complete:
        again = " The same command asks for those only." if run.usage else ""
        warn(f"INCOMPLETE: the figures count {plural(run.totals['failed'], 'row')} with no answer as wrong.{again}")
    return 0 if run.complete else 1


def _show_dry_run(counted: DryRun) -> None:
    if counted.prompt:
        echo(f"A prompt, as it is sent:\n\n{counted.prompt}\n")
    echo(
        f"{counted.calls:,} calls still to pay for. Posts: {counted.posts:,}. Already cached: {counted.cached_calls:,}."
    )
    if counted.may_pay_elsewhere:
        echo("This detector asks no model through DriftBench. What it may spend by itself is not counted.")
    elif counted.later_calls is None:
        echo("Any further calls of this detector depend on those replies and are not counted.")
    elif counted.later_calls:
        echo(f"Up to {counted.later_calls:,} more depend on those replies.")
    for role, cost in counted.roles.items():
        echo(f"{role.capitalize()}: {cost}")
    if counted.searches:
        echo(f"Searches: {counted.searches:,} expected, {dollars(counted.search_dollars)}.")
    echo(f"In all. Expected: {dollars(counted.dollars)}. At most: {dollars(counted.most_dollars)}.")
