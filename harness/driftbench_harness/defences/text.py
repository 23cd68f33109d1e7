"""The words of an evidence item, for the defences that compare them."""

import re
from functools import lru_cache

_SEPARATOR = re.compile(r"\s[-|–—]\s")


@lru_cache(maxsize=4096)
def stems(text: str) -> tuple[str, ...]:
    """Cut each word to five letters, so that "gathers" matches "gathered"."""
    return tuple(word[:5] for word in re.findall(r"\w+", text.casefold()))


def headline(item: str) -> str:
    """Strip a page's title of the names of its site and section, which are shorter."""
    return max(_SEPARATOR.split(item), key=len)
