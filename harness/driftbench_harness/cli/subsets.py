"""`driftbench build filtered` and `build split`: the harness chooses the rows, and the builder writes them."""

import argparse
import math
from pathlib import Path
from typing import Any

from driftbench_core.terminal import echo

from ..options import values
from . import flags
from .build_output import add_overwrite, show_built
from .flags import Args, Parser, command, flag

PARTS = ("train", "validation", "test")


def register(sources: Any) -> None:
    parser = _add_common(command(sources, "filtered", filtered), "the new dataset's folder")
    flag(parser, "--settings", "those to filter (default: all)", type=values.names, nargs="+", default=[])
    text = "keep at least this share of each setting's rows (default: %(default)s)"
    flag(parser, "--min-share", text, type=_share, default=0.25, metavar="SHARE")
    add_embeddings(parser)

    parser = _add_common(command(sources, "split", split), f"the folder for {', '.join(PARTS)}")
    text = "of the articles; 0 leaves a part out (default: %(default)s)"
    flag(parser, "--shares", text, type=_shares, default="80,10,10", metavar="TRAIN,VALIDATION,TEST")


def add_embeddings(parser: Parser) -> None:
    flag(parser, "--no-embeddings", "skip the probes on embeddings, and load no model", action="store_true")
    flags.add_options(parser, "cache_dir")


def _add_common(parser: Parser, out: str) -> Parser:
    flags.add_options(parser, "dataset")
    flag(parser, "--out", out, type=Path, required=True, metavar="DIR")
    add_overwrite(parser)
    flag(parser, "--seed", "for the choice of rows (default: %(default)s)", type=int, default=0)
    return parser


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan  # which is in no range


def _share(text: str) -> float:
    if not 0 < (share := _number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a share above 0 and up to 1, such as 0.5")
    return share


def _shares(text: str) -> dict[str, float]:
    numbers = [_number(item) for item in text.split(",")]
    adds_up = any(math.isclose(sum(numbers), total, rel_tol=0.011) for total in (1, 100))
    if len(numbers) != len(PARTS) or not adds_up or min(numbers) < 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not three shares that add up to 100 or 1, such as 80,10,10")
    return dict(zip(PARTS, numbers, strict=True))


def filtered(args: Args) -> None:
    """A dataset without the rows that blind probes solve."""
    from driftbench_builder.output.subset import check_subset_target, write_subset
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.errors import DriftBenchError

    from ..curation.filter_check import check_table
    from ..curation.filtering import choose_filtered

    dataset = Dataset(flags.dataset_of(args))
    check_subset_target(dataset, args.out, args.overwrite)
    selection, checks = choose_filtered(
        dataset,
        values.names(args.settings),
        min_share=args.min_share,
        seed=args.seed,
        embeddings=not args.no_embeddings,
        cache_dir=args.cache_dir,
    )
    manifest = write_subset(dataset, args.out, "filtered", *selection, overwrite=args.overwrite)
    echo(check_table(checks).terminal(), "")
    show_built(manifest, args.out)
    if failed := [check.setting for check in checks if check.fails and check.setting in selection.step["settings"]]:
        raise DriftBenchError(f"{args.out} is written, but a shortcut is left in {', '.join(failed)}.")


def split(args: Args) -> None:
    """Train, validation and test datasets that share no article and no image."""
    from driftbench_builder.output.subset import check_subset_target, write_subset
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.data.manifest import MANIFEST
    from driftbench_core.errors import DriftBenchError

    from ..curation.splitting import choose_split

    dataset = Dataset(flags.dataset_of(args))
    if args.out.is_file() or (args.out / MANIFEST).exists():
        raise DriftBenchError(f"{args.out} is a file or a dataset. Name a folder for the parts with --out.")
    parts = choose_split(dataset, args.shares, args.seed)
    # Parts of two different splits would share articles, so every folder is checked before any is written.
    for name in PARTS:
        if name in parts:
            check_subset_target(dataset, args.out / name, args.overwrite, parts[name].step)
        elif (args.out / name / MANIFEST).exists():
            raise DriftBenchError(f"{args.out / name} is no part of this split. Remove it, or name another --out.")
    for name, selection in parts.items():
        show_built(write_subset(dataset, args.out / name, name, *selection, overwrite=args.overwrite), args.out / name)
