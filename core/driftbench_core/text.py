"""Small text helpers for words that come from outside."""

import html
import json
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

_ENTITY = re.compile(r"&#?\w+;")
_MARKDOWN = re.compile(r"[\\`*|\[\]~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def replace_surrogates(text: str) -> str:
    """Replace half emoji (lone surrogates), which JSON can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def without_surrogates(value: Any) -> Any:
    """Apply `replace_surrogates` to every text in a JSON value."""
    return json.loads(replace_surrogates(json.dumps(value, ensure_ascii=False)))


def single_line(text: str) -> str:
    return " ".join((text if text.isprintable() else _CONTROL.sub(" ", text)).split())


def unescape(text: str) -> str:
    """Resolve closed HTML entities only, so that `?a=1&copy=2` survives."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


@lru_cache(maxsize=1024)  # every reply has the same keys
def plain_name(text: str) -> str:
    """A header, key or label in one spelling: `Article ID` and `articleId` both give `articleid`."""
    return re.sub(r"[\W_]+", "", text).casefold()


def markdown_text(text: str) -> str:
    """Escape text so that Markdown shows it as it is. An underscore inside a word is never emphasis."""
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(single_line(text), quote=False))


def plural(count: int, noun: str, several: str = "") -> str:
    return f"{count:,} {noun if count == 1 else several or noun + 's'}"


def dollars(amount: float | None) -> str:
    """Format an amount to the cent, or a smaller one to two significant digits."""
    if amount is None:
        return "cost not known"
    return f"${Decimal(f'{amount:.2g}'):f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", text).strip("-.")[-60:] or "unnamed"
