"""Commands on a built dataset: `audit`, `review` and `push`."""

import json
import os
from pathlib import Path
from typing import Any

from driftbench_builder.defaults import REVIEW_PAIRS
from driftbench_core.defaults import DEFAULT_FOLDER
from driftbench_core.terminal import echo, warn

from ..options import values
from . import flags
from .flags import Args, command, flag
from .subsets import add_embeddings


def register(commands: Any) -> None:
    parser = command(commands, "audit", audit)
    flags.add_options(parser, "dataset", "output_path")
    flag(parser, "--shuffle-labels", "a control: every figure should be near 50%%", action="store_true")
    add_embeddings(parser)

    parser = command(commands, "review", review)
    parser.add_argument("answers", nargs="*", type=Path, help="raters' files to score; without any, write the page")
    flags.add_options(parser, "dataset")
    text = f"pairs for each controlled category (default: {REVIEW_PAIRS})"
    flag(parser, "--count", text, type=values.positive, default=REVIEW_PAIRS)
    flag(parser, "--out", "the page (default: review.html), or the scores as JSON", type=Path, metavar="FILE")

    parser = command(commands, "push", push)
    parser.add_argument("repo", help="org/name")
    text = f"the dataset's folder (default: ./{DEFAULT_FOLDER})"
    flag(parser, "--dataset", text, type=Path, default=DEFAULT_FOLDER, metavar="DIR")
    flag(parser, "--public", "let anyone see it (default: private)", action="store_true")
    flag(parser, "--gated", "make users ask for access", nargs="?", const="manual", choices=["auto", "manual"])


def audit(args: Args) -> None:
    """Find what gives a dataset's labels away in one part of a post, and name the remedy."""
    from driftbench_builder.output.writer import record_audit
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.errors import DriftBenchError

    from ..audit.audit import audit

    dataset = Dataset(flags.dataset_of(args))
    result = audit(
        dataset,
        args.output_path,
        shuffle_labels=args.shuffle_labels,
        embeddings=not args.no_embeddings,
        cache_dir=args.cache_dir,
    )
    lines = [result.terminal(), f"\nResults: {result.folder}"]
    try:  # the card comes first, since a closed pipe ends the command at its first output
        if dataset.is_local and os.access(dataset.folder, os.W_OK) and not args.shuffle_labels:
            record_audit(result.results["audit"], dataset.manifest.fingerprint, dataset.folder)
            lines.append(f"The figures are now on the card, {dataset.folder / 'README.md'}.")
    except DriftBenchError as error:
        raise DriftBenchError(f"{error} The results are saved, but not on the card: audit it again.") from None
    finally:
        echo(*lines)


def review(args: Args) -> None:
    """Write a page on which people check variants, or score their answers."""
    from driftbench_builder.review.agreement import agreement
    from driftbench_builder.review.sheet import review_page
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.files import write_text

    from ..report.table import Cell, Number, Table

    if not args.answers:
        out = args.out or Path("review.html")
        write_text(out, review_page(Dataset(flags.dataset_of(args)), args.count))
        echo(f"Wrote {out}. Each rater opens it and saves a file; then run: driftbench review FILE...")
        return
    groups = agreement(args.answers)
    rows: list[list[Cell]] = []
    for name, group in groups.items():
        kappa = None if group.kappa is None else Number(group.kappa, None, "{:.3f}")
        rows.append([name, group.pairs, Number(100 * group.accuracy), Number(100 * group.majority_accuracy), kappa])
    header = ["Variants", "Pairs", "Accuracy", "By majority", "Fleiss' kappa"]
    note = (
        "Accuracy is the percentage of answers that say the meaning is kept. Kappa needs two raters and some dissent."
    )
    echo(Table("review", f"Meaning kept, by {len(args.answers)} raters", header, rows, note).terminal())
    if args.out:
        write_text(args.out, json.dumps({name: group._asdict() for name, group in groups.items()}, indent=2) + "\n")


def push(args: Args) -> None:
    """Publish a dataset on the Hugging Face Hub."""
    from driftbench_builder.output.push import RIGHTS_WARNING, push
    from driftbench_core.data.dataset import Dataset

    dataset = Dataset(args.dataset)
    if args.public:
        warn(RIGHTS_WARNING)
    commit = push(dataset, args.repo, public=args.public, gated=args.gated)
    echo(f"Pushed {dataset.manifest.name}. Evaluate this very version with --dataset {args.repo}@{commit}")
