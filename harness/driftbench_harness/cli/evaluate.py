"""`driftbench eval`."""

from typing import TYPE_CHECKING, Any

from driftbench_core.terminal import echo, warn
from driftbench_core.text import dollars, plural

from . import flags
from .flags import Args, command, flag

if TYPE_CHECKING:
    from ..run.dry_run import DryRun
    from ..run.results import Run


def register(commands: Any) -> None:
    parser = command(commands, "eval", evaluate)
    flag(parser, "--model", "openai:NAME, anthropic:NAME, gemini:NAME, dashscope:NAME or hf:REPO_OR_FOLDER")
    flags.add_plan(parser, "any of detection, contamination, robustness, judge, attribution (default: the first two)")
    flags.add_calls(parser)
    flag(parser, "--batch_size", "rows at a time for a local model (default: 16 to 64)", type=_batch_size, metavar="N")
    flag(
        parser,
        "--detector",
        "vanilla (the default), sniffer, cmie, lemma, similarity, guarded, or my_module:MyDetector",
        default="vanilla",
        metavar="NAME",
    )
    flag(parser, "--detector_args", "name=value,... for the detector", metavar="ARGS")
    text = "standard, instructions, duplicates, outliers, contradictions, or my_module:MyDefence; several are chained"
    flag(parser, "--defence", text, "--defense", metavar="NAMES")
    flag(parser, "--train-dataset", "fit a detector that learns on this, not by cross-fitting", metavar="DIR_OR_HUB_ID")
    flag(parser, "--judge", "the model that judges explanations", metavar="MODEL")
    flag(parser, "--judge-base-url", "--base-url for the judge", metavar="URL")
    flag(parser, "--judge_args", "--model_args for the judge", metavar="ARGS")
    text = "calls to the detector that an adaptive attack may make for each post (default: 10)"
    flag(parser, "--queries", text, type=flags.positive, metavar="N")
    flag(parser, "--attacker", "a model that writes against the detector's explanations", metavar="MODEL")
    flag(parser, "--attacker-base-url", "--base-url for the attacker", metavar="URL")
    flag(parser, "--attacker_args", "--model_args for the attacker", metavar="ARGS")
    text = "skip a post's other conditions once it has failed one, for the robust accuracy alone"
    flag(parser, "--robust-only", text, action="store_true")
    flags.add_savings(parser)
    flag(parser, "--name", "the system's name (default: from its model, detector and options)", metavar="TEXT")
    flags.add_output_path(parser)
    flags.add_tables(parser)
    flag(parser, "--dry-run", "show a prompt, and the calls, tokens and dollars to come", action="store_true")
    flag(parser, "--allow-unreadable", "go on though most replies give no label", action="store_true")
    flag(parser, "--log_samples", "as in lm-eval; samples are always kept", action="store_true")


def _batch_size(text: str) -> int | None:
    return None if text == "auto" else flags.positive(text)


def evaluate(args: Args) -> int:
    """Evaluate a model or a detector."""
    from ..run import evaluation
    from ..run.arguments import Arguments

    arguments: Any = {name: getattr(args, name, None) for name in Arguments.__annotations__}
    arguments |= flags.plan_arguments(args) | {"dataset": flags.dataset_of(args)}
    if args.dry_run:
        _show_dry_run(evaluation.dry_run(args.model, **arguments))
        return 0
    return show(evaluation.evaluate(args.model, output_path=args.output_path, **arguments), tables=args.tables)


def show(run: "Run", *, tables: bool) -> int:
    """Print a run, and give the exit code."""
    from ..report import sections
    from ..report.summary import summary

    for table in sections.tables(run) if tables else ():
        echo(table.terminal(), "")
    echo(*summary(run, whole=tables))
    if not run.complete:
        again = " The same command asks for those only." if run.usage else ""
        warn(f"INCOMPLETE: the figures count {plural(run.totals['failed'], 'row')} with no answer as wrong.{again}")
    return 0 if run.complete else 1


def _show_dry_run(counted: "DryRun") -> None:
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
