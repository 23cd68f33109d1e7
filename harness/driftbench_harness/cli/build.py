"""`driftbench build ...`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftbench_builder.defaults import TEXT_MODEL
from driftbench_core.defaults import DEFAULT_FOLDER
from driftbench_core.limits import MAX_DOSE
from driftbench_core.terminal import echo
from driftbench_core.text import dollars, plural

from ..options import values
from . import flags, subsets
from .build_output import add_overwrite, show_built
from .flags import Args, Parser, command, flag

if TYPE_CHECKING:
    from driftbench_builder.generate.texts import TextModel
    from driftbench_core.models.arguments import Args as ModelArgs
    from driftbench_core.models.usage import Usage

_CALL_OPTIONS = ("base_url", "model_args", "concurrency", "prompts", "cache_dir", "max_cost", "price")
_PAIRS_OPTIONS = ("labels", "encoding", "columns", "skip_missing_images")


def register(commands: Any) -> None:
    build = commands.add_parser(
        "build", help="Build a dataset: sample, release, pairs, poison, generate, filtered or split."
    )
    sources = build.add_subparsers(required=True, metavar="SOURCE")
    _add_out(command(sources, "sample", sample))

    parser = _add_out(command(sources, "release", release))
    flag(parser, "--from", "a copy of their repository; nothing is downloaded", dest="source", type=Path, metavar="DIR")
    images = parser.add_mutually_exclusive_group()
    flag(images, "--images", "folders or archives of their images", nargs="+", action="extend", type=Path, default=[])
    flag(images, "--no-images", "build a text-only benchmark", action="store_true")
    _add_skip_missing_images(parser)
    flag(parser, "--cookies", "your browser's cookies.txt, if Google Drive refuses you", type=Path, metavar="FILE")
    flags.add_options(parser, "cache_dir")

    parser = _add_out(command(sources, "pairs", pairs))
    parser.add_argument("file", type=Path, help="CSV, JSON, Parquet or Excel with caption, image and label")
    _add_pairs_options(parser)
    flag(parser, "--name", "the dataset's name in results (default: from the file's)", metavar="TEXT")
    flag(parser, "--no-images", "build a text-only dataset", action="store_true")
    flag(parser, "--drop-fact-checks", "leave fact-checking sites out of the evidence", action="store_true")

    parser = _add_out(command(sources, "poison", poison), default=None)
    flags.add_options(parser, "dataset")
    text = f"the chat model that writes them (default: {TEXT_MODEL})"
    flag(parser, "--text-model", text, default=TEXT_MODEL, metavar="MODEL")
    text = "default: DI_OT, else all that the dataset has"
    flag(parser, "--settings", text, type=values.names, nargs="+", default=[])
    flag(parser, "--count", "planted texts per row (default: 1)", type=int, choices=range(1, MAX_DOSE + 1), default=1)
    flag(parser, "--replace", "drop the rows' planted texts first; in place it needs --overwrite", action="store_true")
    flag(parser, "--dry-run", "show the calls, tokens and dollars to come", action="store_true")
    flags.add_options(parser, *_CALL_OPTIONS)

    parser = _add_out(command(sources, "generate", generate))
    flag(parser, "--seeds", "a pairs file, or a folder with NewsCLIPpings and VisualNews", type=Path, required=True)
    flag(parser, "--recipe", "a TOML file of options, or `paper`; flags override it", metavar="FILE")
    flag(parser, "--count", "articles to sample (default: 2,000 of NewsCLIPpings, all of a file)", type=values.positive)
    flag(parser, "--seed", "for the sample and the images (default: 0)", type=int)
    _add_pairs_options(parser)
    flag(parser, "--text-model", f"the chat model that rewrites (default: {TEXT_MODEL})", metavar="MODEL")
    flags.add_options(parser, *_CALL_OPTIONS)
    flag(parser, "--poison", "planted texts for each DI_OT row (default: 1)", type=int, metavar="N")
    text = "a diffusers pipeline, or stand-in (default: FLUX.1 [dev] with Redux)"
    flag(parser, "--image-model", text, metavar="NAME")
    flag(parser, "--retriever", "default: web", choices=["web", "serper", "vision", "local", "none"])
    flag(parser, "--corpus", "pages for the local retriever (default: the evidence in the pairs file)", type=Path)
    flag(parser, "--embedder", "a SigLIP or CLIP model, or pixels (default: SigLIP base)", metavar="NAME")
    flag(parser, "--keep-fact-checks", "keep fact-checking sites in the evidence", action="store_const", const=True)
    text = "keep the seeds' own evidence; the retriever searches only for new captions and images"
    flag(parser, "--keep-evidence", text, action="store_const", const=True)
    unchecked = {"dest": "fidelity_check", "action": "store_const", "const": False}
    flag(parser, "--no-fidelity-check", "do not check what variants mean or show", **unchecked)
    flag(parser, "--device", "where images are drawn (default: a GPU if there is one)")
    flag(parser, "--offload", "keep only the working part of a pipeline on the GPU", action="store_true")
    flag(parser, "--ray", "draw on Ray: a cluster's address, or local", nargs="?", const="local", metavar="ADDRESS")
    flag(parser, "--workers", "Ray workers (default: one for each GPU)", type=values.positive, metavar="N")
    flag(parser, "--dry-run", "show the calls, images and dollars to come", action="store_true")

    subsets.register(sources)


def _add_out(parser: Parser, default: Path | None = DEFAULT_FOLDER) -> Parser:
    text = f"the dataset's folder (default: {f'./{default}' if default else 'in place'})"
    flag(parser, "--out", text, type=Path, default=default, metavar="DIR")
    add_overwrite(parser)
    return parser


def _add_skip_missing_images(parser: Parser) -> None:
    flag(parser, "--skip-missing-images", "leave out every article that lacks an image", action="store_true")


def _add_pairs_options(parser: Parser) -> None:
    flags.add_table_options(parser)
    flag(parser, "--columns", "the file's own names, such as caption=post_text", type=flags.mapping, metavar="MAP")
    _add_skip_missing_images(parser)


def _keywords(args: Args, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def sample(args: Args) -> None:
    """All eight categories from public-domain photos, with no key and no download."""
    from driftbench_builder.sample import build_sample

    show_built(build_sample(args.out, overwrite=args.overwrite), args.out)


def release(args: Args) -> None:
    """The authors' 16,000 rows."""
    from driftbench_builder.sources.release import build_release

    options = _keywords(args, "source", "images", "no_images", "skip_missing_images", "cookies", "cache_dir")
    show_built(build_release(args.out, overwrite=args.overwrite, **options), args.out)


def pairs(args: Args) -> None:
    """Your own labelled pairs, as the two original categories."""
    from driftbench_builder.sources.pairs import build_pairs

    options = _keywords(args, *_PAIRS_OPTIONS, "name", "no_images", "drop_fact_checks")
    show_built(build_pairs(args.file, args.out, overwrite=args.overwrite, **options), args.out)


def poison(args: Args) -> None:
    """Add planted texts to a dataset, or replace them."""
    from driftbench_builder.generate.poison import build_poison, estimate_poison
    from driftbench_core.data.dataset import Dataset
    from driftbench_core.errors import DriftBenchError

    dataset, text_model = Dataset(args.dataset), _text_model(args, args.text_model, args.model_args)
    options = {"settings": values.names(args.settings), "count": args.count, "replace_texts": args.replace}
    if args.dry_run:
        echo(f"Text model: {estimate_poison(dataset, text_model, **options)}")
        echo("Unusable texts add retries.")
        return
    if not (args.out or dataset.is_local):
        raise DriftBenchError("A dataset on the Hub cannot be changed in place. Name a folder with --out.")
    out = args.out or dataset.folder
    result = build_poison(dataset, text_model, out, overwrite=args.overwrite, **options)
    if result.changed_rows:
        action = "Replaced the planted texts of" if result.is_replaced else "Added planted texts to"
        echo(f"{action} {plural(result.changed_rows, 'row')}.")
    elif result.is_replaced:
        echo("Nothing was replaced: this model and prompt give the texts that the rows have.")
    elif result.short_rows:
        echo(f"Nothing was added: the model gave no usable text for the {result.short_rows:,} rows that lack some.")
    else:
        echo("Nothing was added, and no model was asked.")
    if result.full_rows:
        echo(
            f"{result.full_rows:,} rows already have {args.count} or more planted texts, and keep them. "
            "--replace writes new ones with this model and prompt."
        )
    if result.manifest and result.changed_rows:
        show_built(result.manifest, out)
    elif result.manifest:
        echo(f"Copied {result.manifest.name} to {out}, with the same fingerprint.")
    _show_usage(result.usage)


def generate(args: Args) -> None:
    """Run the paper's whole pipeline on new seeds."""
    from driftbench_builder.generate.build import Build
    from driftbench_builder.generate.images.stage import Hardware
    from driftbench_builder.generate.inputs import read_sources
    from driftbench_builder.generate.recipe import Recipe, load_recipe
    from driftbench_builder.output.writer import check_target
    from driftbench_core.calls.cache import Cache
    from driftbench_core.errors import DriftBenchError
    from driftbench_core.models.arguments import parse_args

    overrides = {name: getattr(args, name, None) for name in Recipe.model_fields}
    recipe = load_recipe(args.recipe, overrides | {"model_args": args.model_args and parse_args(args.model_args)})
    hardware = Hardware(args.device, args.offload, args.ray or (args.workers and "local"), args.workers)
    if not args.dry_run:
        check_target(args.out, "generated", args.overwrite)
    with closing(Cache(args.cache_dir)) as cache, ExitStack() as stack:
        sources = read_sources(args.seeds, args.corpus, recipe, cache, **_keywords(args, *_PAIRS_OPTIONS))
        build = Build(*sources, recipe, cache, stack, _text_model(args, recipe.text_model, recipe.model_args), hardware)
        echo(estimate := build.dry_run())
        problems = "\n  ".join(["The build cannot start, and nothing was paid for:", *estimate.problems])
        if args.dry_run:
            echo(problems if estimate.problems else "Nothing is known to stand in the way.")
        elif estimate.problems:
            raise DriftBenchError(problems)
        else:
            show_built(build.run(args.out, overwrite=args.overwrite), args.out)
            _show_usage(build.usage)


def _text_model(args: Args, name: str, model_args: ModelArgs) -> TextModel:
    from driftbench_builder.generate.texts import TextModel
    from driftbench_core.errors import DriftBenchError
    from driftbench_core.models.cost.prices import parse_prices

    if (prices := parse_prices(args.price, ["model"])).keys() - {"model"}:
        raise DriftBenchError("A build takes one price, the text model's: --price input=X,output=Y.")
    options = _keywords(args, "base_url", "prompts", "concurrency", "max_cost", "cache_dir")
    return TextModel(name, model_args, price=prices.get("model"), **options)


def _show_usage(usage: Usage) -> None:
    from driftbench_core.models.usage import describe_reuse

    if (used := usage.summary())["calls"]:
        echo(
            f"Text model: {plural(used['paid_calls'], 'new call')}, {dollars(used['paid_dollars'])}. "
            f"{describe_reuse(used)}"
        )
