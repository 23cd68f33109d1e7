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
_SYSTEMS: list[dict[str, Any]] = [
    {"detector": "similarity"},
    {"detector": "similarity", "defence": "standard"},
    {"detector": "corroborated"},
    {"detector": "similarity", "closed_book": True},
]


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

    warn("Fitting and attacking four systems. Their two models are downloaded once (1.3 GB).")
    runs = [evaluate(dataset=SAMPLE_FOLDER, tasks="robustness", **options) for options in _SYSTEMS]
    warn("Writing the reports.")
    echo("", *_side_by_side(runs), "", f"Report: {_report(runs[0])}", f"With the defence: {_report(runs[1])}")
    echo("Next: docs/tutorial.md. For the paper's three tasks with SmolVLM: driftbench demo --paper")
    return 0 if all(run.complete for run in runs) else 1


def _side_by_side(runs: list[Run]) -> Iterator[str]:
    from tabulate import tabulate

    from ..report.summary import percent

    rows = [
        [
            run.system,
            *map(percent, [run.figure("robustness", "original", "accuracy"), run.robust_figure, run.certified_figure]),
        ]
        for run in runs
    ]
    header = ["Percent, with 95% intervals", "Clean", "Robust", "Certified"]
    yield tabulate(rows, header, disable_numparse=True, colalign=["left", "right", "right", "right"])
    posts = runs[0].counts["robustness"]["original"]["n"]
    yield "\nRobust: still right when redrawn, reworded, or with one page planted by a search (version 2)."
    yield "Certified: provably right with any one page. The bar to beat is the last row, or a constant's 50."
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
