"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from importlib.util import find_spec

from pydantic import ValidationError


class DriftBenchError(Exception):
    """Stops the command. The message names the cause and, where there is one, the remedy."""


def require(extra: str, *modules: str) -> None:
    """Stop with the install command unless the modules of an optional extra are there."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise DriftBenchError(
            f"This needs {' and '.join(missing)}. In the DriftBench checkout, run: pip install '.[{extra}]'"
        )


def some(items: Iterable[object], most: int = 10, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    more = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return separator.join(texts[:most] + more)


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input values, which may be secret or huge."""
    findings = (
        ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
        for item in error.errors()
    )
    return some(findings, 5, "; ")
