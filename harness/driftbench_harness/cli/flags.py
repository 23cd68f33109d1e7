"""Flags that several commands share."""

import argparse
import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

from driftbench_core.defaults import DEFAULT_FOLDER, SAMPLE_FOLDER
from driftbench_core.terminal import echo

from ..options import EvalOptions, options_of, values

Parser = argparse.ArgumentParser
Args = argparse.Namespace

_LM_EVAL_FLAGS = ("batch_size", "output_path", "log_samples")  # shown with an underscore, as lm-eval has them


def command(commands: Any, name: str, handler: Callable[[Args], int | None]) -> Parser:
    """Add a command, whose help is its handler's docstring."""
    parser: Parser = commands.add_parser(name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    return parser


def flag(parser: argparse._ActionsContainer, name: str, text: str, *others: str, **options: Any) -> None:
    """Add a flag that works with `_` and with `-`. Help shows the spelling that is given here."""
    action = parser.add_argument(name, *others, help=text, **options)
    spellings = {"--" + name[2:].replace(old, new) for old, new in ("-_", "_-")} - {name}
    if spellings:
        hidden: dict[str, Any] = options | {"dest": action.dest, "default": argparse.SUPPRESS, "required": False}
        parser.add_argument(*spellings, help=argparse.SUPPRESS, **hidden)


def add_options(parser: Parser, *names: str, **helps: str) -> None:
    """Add the flags of these fields of `EvalOptions`. A keyword gives one a help of its own."""
    declared = options_of(EvalOptions)
    for name in (*names, *helps):
        read, text, metavar, alias = declared[name]
        is_lm_evals = name.endswith("_args") or name in _LM_EVAL_FLAGS
        spelling = name if is_lm_evals else name.replace("_", "-")
        takes: dict[str, Any] = {"type": read, "metavar": metavar}
        if read is values.switch:
            takes = {"action": "store_true", "default": None}
        flag(parser, f"--{spelling}", helps.get(name, text), *([f"--{alias}"] if alias else []), **takes)


def given_options(args: Args) -> dict[str, Any]:
    """Collect the flags of `add_options` that were given."""
    return {name: value for name in options_of(EvalOptions) if (value := getattr(args, name, None)) is not None}


def mapping(text: str) -> dict[str, str]:
    items = [(key.strip(), value.strip()) for key, _, value in (item.partition("=") for item in values.names(text))]
    if not all(value for _, value in items) or len(dict(items)) < len(set(items)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE,... with one value for each name")
    return dict(items)


def label_map(text: str) -> dict[str, str]:
    return {value: label.lower() for value, label in mapping(text).items()}


def encoding(text: str) -> str:
    try:
        "a".encode(text)  # refuses codecs that are not for text, such as base64
    except LookupError, UnicodeError:
        raise argparse.ArgumentTypeError(f"'{text}' is not an encoding, such as cp1252, mac_roman or gbk") from None
    name = codecs.lookup(text).name
    # As in browsers: a file said to be Latin-1 is Windows-1252, whose curly quotes would become control codes.
    return {"iso8859-1": "cp1252", "utf-8-sig": "utf-8"}.get(name, name)


def add_tables(parser: Parser) -> None:
    flag(parser, "--tables", "print every table and note, and not only the summary", action="store_true")


def add_table_options(parser: Parser) -> None:
    flag(parser, "--labels", "what other label values mean, such as 0=real,1=fake", type=label_map, metavar="MAP")
    text = "of text files that are not UTF-8, such as cp1252, mac_roman or gbk"
    flag(parser, "--encoding", text, type=encoding, default="utf-8", metavar="NAME")


def dataset_of(args: Args) -> str | Path:
    """Choose the dataset named, else ./driftbench, else the sample, which is built if need be."""
    from driftbench_core.data.manifest import MANIFEST

    if args.dataset or DEFAULT_FOLDER.exists():
        return args.dataset or DEFAULT_FOLDER
    echo(f"There is no ./{DEFAULT_FOLDER}, so this uses the sample in ./{SAMPLE_FOLDER}.")
    if not (SAMPLE_FOLDER / MANIFEST).exists():
        from driftbench_builder.sample import build_sample

        build_sample(SAMPLE_FOLDER)
    return SAMPLE_FOLDER
