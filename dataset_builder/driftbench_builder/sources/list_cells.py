"""The columns of a pairs file that hold lists: evidence and planted texts."""

import re
from typing import Any

from driftbench_core.inputs.literals import literal, opens_like_literal
from driftbench_core.limits import MAX_CAPTION_CHARS, MAX_DOSE
from driftbench_core.text import plain_name, replace_surrogates

# A column named `poison` may say whether a row is poisoned. Such a value must not be planted as a text.
_FLAG = re.compile(r"true|false|yes|no|[-+]?[\d.,]+", re.I)


def evidence(fields: dict[str, Any], column: str, keys: tuple[str, ...]) -> list[dict[str, str | None]]:
    """Read a column's hits. Each has at least one of `keys`, and may have a date, which is kept as it is written."""
    cleaned = []
    for item in _items(fields, column):
        given = (
            {plain_name(str(key)): value for key, value in item.items()} if isinstance(item, dict) else {"title": item}
        )
        given["source"] = given.get("source") or given.get("domain")
        if any(isinstance(given.get(key), (dict, list)) for key in (*keys, "date")):
            raise ValueError(f"each item of {column} must be a title or an object of texts")
        texts = {key: _text(given.get(key)) for key in keys}
        if any(texts.values()):
            cleaned.append(texts | {"date": _text(given.get("date"))})
        elif isinstance(item, dict) and any(item.values()):
            raise ValueError(f"an item of {column} has none of {', '.join(keys)}")
    return cleaned


def planted_texts(fields: dict[str, Any]) -> list[str]:
    texts = []
    for item in _items(fields, "poison"):
        if item is None:
            continue
        if not isinstance(item, str) or _FLAG.fullmatch(item.strip()):
            raise ValueError(
                f"poison must hold texts to plant, not {str(item)[:40]!r}; rename a column of another kind"
            )
        if len(item) > MAX_CAPTION_CHARS:
            raise ValueError(f"a planted text is over the limit of {MAX_CAPTION_CHARS:,} characters")
        if text := replace_surrogates(item).replace("\r\n", "\n").strip():
            texts.append(text)
    if len(texts) > MAX_DOSE:
        raise ValueError(f"poison has {len(texts):,} texts, over the limit of {MAX_DOSE}")
    return texts


def _text(value: object) -> str | None:
    return None if value is None else replace_surrogates(str(value)).strip() or None


def _items(fields: dict[str, Any], column: str) -> list[Any]:
    """Split a cell into items. It holds a list as JSON or as pandas writes it, or else one item on each line."""
    value = fields.get(column, [])
    if isinstance(value, str):
        if not opens_like_literal(value):
            return value.splitlines()
        try:
            value = literal(value)
        except ValueError as error:
            raise ValueError(f"{column} starts like a list but is {error}") from None
    return value if isinstance(value, list) else [value]
