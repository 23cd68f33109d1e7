"""Read an option's value. Each function takes text as on the command line, or what Python or TOML would give."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

from driftbench_core.limits import MAX_DOSE


class BadValue(ArgumentTypeError):
    """Says what is wrong with a value. The caller adds the flag or the key, as argparse does by itself."""


def of_type(description: str, *types: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not isinstance(value, types):
            raise BadValue(f"must be {description}")  # without the value, which may hold a key
        return value

    return read


text = of_type("text", str)
location = of_type("a folder or a name", str, PathLike)
arguments = of_type("name=value,... or a table of names and values", str, Mapping)
plugin = of_type("a name or a class", str, type)


def choice(*allowed: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if value not in allowed:
            raise BadValue(f"'{value}' is not one of {', '.join(allowed)}")
        return str(value)

    return read


def switch(value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise BadValue("must be true or false")
    return str(value).lower() in ("true", "1")


def folder(value: Any) -> Path:
    if not location(value):
        raise BadValue("must name a folder")
    return Path(value)


def positive(value: Any) -> int:
    digits = str(value).removesuffix(".0")
    if not digits.isdecimal() or int(digits) < 1:
        raise BadValue(f"'{value}' is not a whole number of 1 or more")
    return int(digits)


def positive_or_auto(value: Any) -> int | None:
    return None if value == "auto" else positive(value)


def dollars(value: Any) -> float:
    with suppress(ValueError):
        if 0 <= (amount := float(str(value).removeprefix("$"))) < inf:
            return amount
    raise BadValue(f"'{value}' is not a number of dollars, such as 50 or 0.25")


def points(value: Any) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(str(value))) < 50:
            return amount
    raise BadValue(f"'{value}' is not in points, between 0 and 50: 2 stands for ±2 points")


def items(value: Any) -> list[Any]:
    """Split `a,b`, a list or a single value into its items."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return [item for part in value for item in items(part)]
    return [value]


def names(value: Any) -> list[str]:
    return [text(item) for item in items(value)]


def plugins(value: Any) -> list[str | type]:
    return [plugin(item) for item in items(value)]


def doses(value: Any) -> list[int]:
    digits = [str(item) for item in items(value)]
    if not digits or not all(dose.isdecimal() and int(dose) <= MAX_DOSE for dose in digits):
        raise BadValue(f"'{value}' is not one or more whole numbers from 0 to {MAX_DOSE}")
    return list(map(int, digits))
