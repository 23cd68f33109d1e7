"""`driftbench study` and `driftbench compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftbench_core.terminal import echo, warn
from driftbench_core.text import dollars, plural

from . import flags
from .flags import Args, command, flag

if TYPE_CHECKING:
    from ..comparison.comparison import Comparison

_MAX_TESTS_SHOWN = 10


def register(commands: Any) -> None:
    parser = command(commands, "study", study)
    parser.add_argument("file", type=Path, help="a TOML file; the flags below override its keys")
    flag(parser, "--dry-run", "show what each system would cost, and make no call", action="store_true")
    flags.add_options(parser, "max_cost", "precision", "batch_api", "dataset", "limit", "cache_dir")
    flags.add_options(parser, output_path="the study's folder (default: ./runs/NAME_OF_THE_FILE)")

    parser = command(commands, "compare", compare)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder or a submission")
    text = "the folder for the tables, the figure and the page (default: ./comparison)"
    flag(parser, "--out", text, type=Path, default=Path("comparison"), metavar="DIR")
    flag(parser, "--dataset", "where the runs' dataset is now, if it has moved", metavar="DIR_OR_HUB_ID")


def study(args: Args) -> int:
    """Run models by detectors by defences under one cap, and compare them."""
    from ..studies import study as studies

    overrides = flags.given_options(args)
    if args.dry_run:
        return _dry_study(args.file, overrides)
    result = studies.study(args.file, **overrides)
    if result.comparison:
        _show(result.comparison, result.folder)
    if result.spent is not None:
        echo(f"Spent: {dollars(result.spent)} of the cap of {dollars(result.max_cost)}, earlier commands included.")
        if any(run.is_capped for run in result.runs):
            echo("The cap was reached, so the figures are from a random part. A higher --max-cost goes on from here.")
    for run in result.runs:
        if not run.complete:
            answers = plural(run.totals["failed"], "answer")
            warn(f"INCOMPLETE: {run.system} lacks {answers}. The same command asks again.")
    _show_failures(result.failures)
    return 0 if result.complete else 1


def compare(args: Args) -> None:
    """Test runs against each other, and write a table, a figure and their disagreements."""
    from ..comparison.files import compare

    _show(compare(*args.runs, out=args.out, dataset=args.dataset), args.out)


def _show(comparison: Comparison, folder: Path) -> None:
    from ..comparison.files import DISAGREEMENTS
    from ..comparison.tables import pairs_table, systems_table, two_runs_table

    if len(comparison.runs) == 2:
        echo(two_runs_table(comparison).terminal())
    else:
        echo(systems_table(comparison).terminal())
        if 0 < len(comparison.pairings) <= _MAX_TESTS_SHOWN:
            echo("", pairs_table(comparison, deciding_only=True).terminal())
    echo(
        f"\nTable and figure: {folder / 'comparison'}.md, .csv, .tex, .json, .pdf and .png",
        f"All paired tests: {folder / 'tests'}.md and .csv",
        f"Disagreements: {folder / DISAGREEMENTS}",
    )


def _show_failures(failures: dict[str, str]) -> None:
    for problem in dict.fromkeys(failures.values()):
        warn(f"FAILED: {'; '.join(name for name, cause in failures.items() if cause == problem)}.\n  {problem}")


def _dry_study(file: Path, overrides: dict[str, Any]) -> int:
    from ..report.table import Cell, Number, Table
    from ..run.dry_run import total
    from ..studies.study import dry_study

    counted, failures = dry_study(file, **overrides)
    rows: list[list[Cell]] = []
    for dry in counted:
        for role, cost in dry.roles.items():
            amounts = [Number.dollars(amount) or "not known" for amount in (cost.dollars, cost.most_dollars)]
            rows.append([dry.system, role, cost.calls, cost.input_tokens, cost.output_tokens, *amounts])
    header = ["System", "Role", "Calls", "Input tokens", "Output tokens", "Expected, $", "At most, $"]
    if rows:
        echo(Table("dry_run", "Still to pay for", header, rows).terminal())
    expected, at_most = total(dry.dollars for dry in counted), total(dry.most_dollars for dry in counted)
    echo(f"In all. Expected: {dollars(expected)}. At most: {dollars(at_most)}.")
    echo("Systems that send the same request share its reply, which these sums count for each of them.")
    bases = {f"{cost.model}: {' '.join(cost.basis.split())}": None for dry in counted for cost in dry.roles.values()}
    echo(*bases)
    _show_failures(failures)
    return 1 if failures else 0
