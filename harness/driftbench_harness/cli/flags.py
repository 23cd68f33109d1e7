"""Flags that several commands share."""

import argparse
import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from driftbench_core.defaults import DEFAULT_CONCURRENCY
from driftbench_core.terminal import echo

Parser = argparse.ArgumentParser
Args = argparse.Namespace


def command(commands: Any, name: str, handler: Callable[[Args], int | None]) -> Parser:
    """The handler's docstring is its help."""
    parser: Parser = commands.add_parser(name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    return parser


def flag(parser: argparse._ActionsContainer, name: str, text: str, *others: str, **options: Any) -> None:
    """Both `--output_path` and `--output-path` work; help shows the spelling that is given here."""
    action = parser.add_argument(name, *others, help=text, **options)
    twins = {"--" + name[2:].replace(old, new) for old, new in ("-_", "_-")} - {name}
    if twins:
        hidden: dict[str, Any] = options | {"dest": action.dest, "default": argparse.SUPPRESS, "required": False}
        parser.add_argument(*twins, help=argparse.SUPPRESS, **hidden)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def amount(text: str) -> float:
    if not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)(e-\d+)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of dollars, such as 50 or 0.25")
    return float(text.removeprefix("$"))


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def mapping(text: str) -> dict[str, str]:
    items = [(key.strip(), value.strip()) for key, _, value in (item.partition("=") for item in names(text))]
    if not all(value for _, value in items) or len(dict(items)) < len(set(items)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE,... with one value for each name")
    return dict(items)


def label_map(text: str) -> dict[str, str]:
    return {value: label.lower() for value, label in mapping(text).items()}


def encoding(text: str) -> str:
    try:
        "a".encode(text)  # refuses codecs that are not for text, such as base64
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"'{text}' is not an encoding, such as cp1252, mac_roman or gbk") from None
    name = codecs.lookup(text).name
    # As in browsers: a file said to be Latin-1 is Windows-1252, whose curly quotes would become control codes.
    return {"iso8859-1": "cp1252", "utf-8-sig": "utf-8"}.get(name, name)


def add_dataset(parser: Parser) -> None:
    text = "a folder, org/name or org/name@revision (default: ./driftbench, else the sample)"
    flag(parser, "--dataset", text, metavar="DIR_OR_HUB_ID")


def add_output_path(parser: Parser) -> None:
    flag(parser, "--output_path", "the folder for the results (default: a new one in ./runs)", type=Path, metavar="DIR")


def add_tables(parser: Parser) -> None:
    flag(parser, "--tables", "print every table and note, and not only the summary", action="store_true")


def add_table_options(parser: Parser) -> None:
    flag(parser, "--labels", "what other label values mean, such as 0=real,1=fake", type=label_map, metavar="MAP")
    text = "of text files that are not UTF-8, such as cp1252, mac_roman or gbk"
    flag(parser, "--encoding", text, type=encoding, default="utf-8", metavar="NAME")


def add_cache(parser: Parser) -> None:
    flag(
        parser,
        "--cache-dir",
        "where replies and downloads are kept (default: your user cache)",
        type=Path,
        metavar="DIR",
    )


def add_calls(parser: Parser) -> None:
    flag(parser, "--base-url", "send this one model to another OpenAI-compatible server", metavar="URL")
    flag(parser, "--model_args", "name=value,... such as temperature=none or max_tokens=200", metavar="ARGS")
    flag(
        parser, "--concurrency", f"API requests at a time (default: {DEFAULT_CONCURRENCY})", type=positive, metavar="N"
    )
    flag(parser, "--prompts", "a folder of Jinja templates that replace ours", type=Path, metavar="DIR")
    add_cache(parser)
    add_max_cost(parser)
    text = "input=X,output=Y in dollars per million tokens; for another role, judge.input=X,judge.output=Y"
    flag(parser, "--price", text, metavar="ARGS")


def add_max_cost(parser: Parser) -> None:
    text = "never spend more than this, over all commands on the same dataset and models"
    flag(parser, "--max-cost", text, type=amount, metavar="DOLLARS")


def add_savings(parser: Parser) -> None:
    text = "stop once the headline figures are known to this many points, plus or minus"
    flag(parser, "--precision", text, type=float, metavar="POINTS")
    flag(parser, "--batch-api", "half price, through OpenAI's or Anthropic's batches", action="store_true")


def add_limit(parser: Parser) -> None:
    flag(parser, "--limit", "keep N real and N fake originals, with all their variants", type=positive, metavar="N")


def add_plan(parser: Parser, tasks: str) -> None:
    add_dataset(parser)
    flag(parser, "--tasks", tasks, default="", metavar="NAMES")
    add_limit(parser)
    flag(
        parser,
        "--dose",
        "planted items, 0 to 5; a list gives a dose-response table (default: 1)",
        "--doses",
        type=names,
    )
    flag(parser, "--position", "where planted items go (default: first)", choices=["first", "last", "random"])
    flag(parser, "--channel", "the evidence that they go into (default: image)", choices=["image", "text"])
    flag(parser, "--setting", "the settings to contaminate (default: DI_OT)", "--settings", type=names)
    text = (
        "for robustness: standard (the default), its parts (redrawn, reworded, redrawn_reworded, planted, disguised, "
        "echo, injected), flood, retrieved, adaptive, wear (jpeg, crop, screenshot), or my_module:MyAttack"
    )
    flag(parser, "--attacks", text, metavar="NAMES")


def plan_arguments(args: Args) -> dict[str, Any]:
    """The flags of `add_plan`, as the keywords of `evaluate` and `PlanOptions`."""
    from ..conditions.contamination import attack_of

    attack = attack_of(doses=args.dose, position=args.position, channel=args.channel, settings=args.setting)
    return {"tasks": args.tasks, "limit": args.limit, "attack": attack, "attacks": args.attacks}


def dataset_of(args: Args) -> str | Path:
    """The dataset named, else ./driftbench, else the sample, which is built if need be."""
    from driftbench_core.data.manifest import MANIFEST
    from driftbench_core.defaults import DEFAULT_FOLDER, SAMPLE_FOLDER

    if args.dataset or DEFAULT_FOLDER.exists():
        return args.dataset or DEFAULT_FOLDER
    echo(f"There is no ./{DEFAULT_FOLDER}, so this uses the sample in ./{SAMPLE_FOLDER}.")
    if not (SAMPLE_FOLDER / MANIFEST).exists():
        from driftbench_builder.sample import build_sample

        build_sample(SAMPLE_FOLDER)
    return SAMPLE_FOLDER
