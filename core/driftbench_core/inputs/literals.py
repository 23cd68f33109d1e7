"""Values inside a cell, as JSON, Python, NumPy, pandas and R print them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ..limits import MAX_LITERAL_CHARS

GAPS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "NULL", "null")

_GAP = "|".join(map(re.escape, GAPS))
_ITEM = re.compile(
    rf"""(?: (?P<kept> '(?:[^'\\]|\\.)*+'?+ | "(?:[^"\\]|\\.)*+"?+ | \}} ) | (?<!\w)(?:{_GAP})(?!\w) )
    (?P<no_comma> \s++(?=['"{{]|{_GAP}) )?""",
    re.X,
)
_OPENING = re.compile(rf"""\{{|\[[\s\[]*+(?:\]|(?:(?:{_GAP})(?:[\s,]++|(?=\])))*+(?:['"{{]|\]\Z))""")


def opens_like_literal(text: str) -> bool:
    """Whether a text starts a list or a dict, as `[nan]` does and the title `[Video] A` does not."""
    return bool(_OPENING.match(text))


def literal(text: str) -> Any:
    """A value written as JSON, or as Python prints it. A gap without quotes is None. Nothing is executed."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=lambda _: None)
    if len(text) > MAX_LITERAL_CHARS:
        raise ValueError(f"not JSON, and over the limit of {MAX_LITERAL_CHARS:,} characters for a Python literal")
    try:
        return ast.literal_eval(_ITEM.sub(_as_python, text.strip()))
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        raise ValueError(f"neither JSON nor a Python literal: {text[:80]!r}") from None


def _as_python(item: re.Match[str]) -> str:
    """Rewrite an item for Python. NumPy prints a list without commas, which would be read as one string."""
    value = item["kept"] or "None"
    return f"{value}," if item["no_comma"] else value
