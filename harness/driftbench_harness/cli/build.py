"""`driftbench build ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import flags
from .flags import Args, Parser, command, flag

if TYPE_CHECKING:
    from driftbench_core.manifest import Manifest


def register(commands: Any) -> None:
    build = commands.add_parser("build", help="Build a dataset: sample, release, pairs, poison or generate.")
    sources = build.add_subparsers(required=True, metavar="SOURCE")
    _add_out(command(sources, "sample", sample))

    parser = _add_out(command(sources, "release", release))
    flag(parser, "--from", "a copy of their repository; nothing is downloaded", dest="source", type=Path, metavar="DIR")
    pictures = parser.add_mutually_exclusive_group()
    flag(pictures, "--images", "folders or archives of their images", nargs="+", action="extend", type=Path, default=[])
    flag(pictures, "--no-images", "build a text-only benchmark", action="store_true")
    flags.add_cache(parser)

    parser = _add_out(command(sources, "pairs", pairs))
    parser.add_argument("file", type=Path, help="CSV, TSV, JSON or JSON Lines with caption, image and label")
    flags.add_labels(parser)
    flag(parser, "--no-images", "build a text-only dataset", action="store_true")

    parser = _add_out(command(sources, "poison", poison), default=None)
    flags.add_dataset(parser)
    flag(parser, "--text-model", "the chat model that writes them (default: gpt-4o)", default="gpt-4o", metavar="MODEL")
    flag(parser, "--settings", "default: DI_OT, else all that the dataset has", type=flags.names, nargs="+", default=[])
    flag(parser, "--count", "planted texts per row (default: 1)", type=int, choices=range(1, 6), default=1)
    flags.add_calls(parser)


def _add_out(parser: Parser, default: Path | None = Path("driftbench")) -> Parser:
    text = f"the dataset's folder (default: {f'./{default}' if default else 'in place'})"
    flag(parser, "--out", text, type=Path, default=default, metavar="DIR")
    flag(parser, "--overwrite", "replace a different dataset in that folder", "--force", action="store_true")
    return parser


def sample(args: Args) -> None:
    """All eight categories from public-domain photos, with no key and no download."""
    from driftbench_builder.sample import build_sample

    _show(build_sample(args.out, overwrite=args.overwrite), args.out)


def release(args: Args) -> None:
    """The authors' 16,000 rows."""
    from driftbench_builder.release import build_release

    manifest = build_release(
        args.out,
        source=args.source,
        images=args.images,
        no_images=args.no_images,
        cache_dir=args.cache_dir,
        overwrite=args.overwrite,
    )
    _show(manifest, args.out)


def pairs(args: Args) -> None:
    """Your own labelled pairs, as the two original categories."""
    from driftbench_builder.pairs import build_pairs

    manifest = build_pairs(args.file, args.out, labels=args.labels, no_images=args.no_images, overwrite=args.overwrite)
    _show(manifest, args.out)


def poison(args: Args) -> None:
    """Add planted texts to a dataset."""
    from driftbench_builder.poison import build_poison
    from driftbench_core.dataset import Dataset
    from driftbench_core.errors import DriftBenchError
    from driftbench_core.models import ModelSpec

    dataset = Dataset(args.dataset)
    if not (args.out or dataset.is_local):
        raise DriftBenchError("A dataset on the Hub cannot be changed in place. Name a folder with --out.")
    out = args.out or dataset.folder
    manifest = build_poison(
        dataset,
        ModelSpec.parse(args.text_model, args.base_url, args.model_args),
        out,
        settings=[name for group in args.settings for name in group],
        count=args.count,
        prompts=args.prompts,
        concurrency=args.concurrency,
        cache_dir=args.cache_dir,
        overwrite=args.overwrite,
    )
    _show(manifest, out)


def _show(manifest: "Manifest", out: Path) -> None:
    kind = " (text-only)" * manifest.text_only
    print(f"Built {manifest.name}{kind} in {out}: {sum(manifest.counts.values()):,} rows.")
    print("  " + ", ".join(f"{category} {count:,}" for category, count in manifest.counts.items()))
    for note in manifest.notes:
        print(f"  {note}")
    if manifest.dropped:
        print(f"  {len(manifest.dropped):,} rows were dropped; manifest.json gives the reason for each.")
