"""`driftbench demo`: real models on the sample, with no key."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftbench_core.defaults import SAMPLE_FOLDER
from driftbench_core.terminal import echo, warn

from .evaluate import show
from .flags import Args, command, flag

if TYPE_CHECKING:
    from ..run.results import Run

PAPER_MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"


def register(commands: Any) -> None:
    parser = command(commands, "demo", demo)
    flag(parser, "--paper", "run the paper's three tasks with SmolVLM instead", action="store_true")


def demo(args: Args) -> int:
    """Show what drift and attacks take from a detector, and what a defence gives back."""
    warn("Building the sample.")
    from driftbench_builder.sample import build_sample
    from driftbench_core.errors import require

    require("local", "torch", "transformers")
    build_sample(SAMPLE_FOLDER)
    return _papers_tasks() if args.paper else _attack_and_defend()


def _attack_and_defend() -> int:
    from ..run.evaluation import evaluate

    def attacked(defence: str | None) -> Run:
        return evaluate(dataset=SAMPLE_FOLDER, detector="similarity", attacks="standard,adaptive", defence=defence)

    warn("Fitting the similarity detector, and attacking it. Its two models are downloaded once (1.3 GB).")
    plain = attacked(None)
    warn("Attacking it again, behind the standard defence.")
    runs = plain, attacked("standard")
    warn("Writing the reports.")
    echo("", *_side_by_side(*runs), "", f"Report: {_report(runs[0])}", f"With the defence: {_report(runs[1])}")
    echo("Next: docs/tutorial.md. For the paper's three tasks with SmolVLM: driftbench demo --paper")
    return 0 if all(run.complete for run in runs) else 1


def _side_by_side(plain: Run, defended: Run) -> Iterator[str]:
    from tabulate import tabulate

    from ..report.summary import accuracies, percent

    rows = [
        [first.label, percent(first.figure), percent(second.figure)]
        for first, second in zip(accuracies(plain), accuracies(defended), strict=True)
    ]
    robust = "Robust accuracy: right under all of the above"
    rows.insert(-1, [robust, percent(plain.robust_figure), percent(defended.robust_figure)])
    header = ["Accuracy in percent, with 95% intervals", "No defence", "Standard defence"]
    yield tabulate(rows, header, disable_numparse=True, colalign=["left", "right", "right"])
    posts = plain.counts["robustness"]["original"]["n"]
    yield "\nTwins are a real and a fake post with one caption, so a constant answer gets 50."
    yield f"This is the sample, with {posts} twin posts and model-written texts. The README has figures on real news."


def _papers_tasks() -> int:
    from ..run.evaluation import evaluate

    brief = {"max_tokens": 48}
    tasks = "detection,contamination,judge"
    run = evaluate(
        PAPER_MODEL, dataset=SAMPLE_FOLDER, tasks=tasks, judge=PAPER_MODEL, model_args=brief, judge_args=brief
    )
    code = show(run, tables=False)
    echo(f"Report: {_report(run)}")
    return code


def _report(run: Run) -> Path:
    from driftbench_core.data.dataset import Dataset

    from ..report.page import write_report

    return write_report(run, Dataset(run.dataset.location))
