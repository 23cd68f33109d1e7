"""The words of an evidence item, for the defences that compare them."""

import re
from functools import lru_cache

from ..contracts.wording import words


@lru_cache(maxsize=4096)
def stems(text: str) -> tuple[str, ...]:
    """Cut each word to five letters, so that "gathers" matches "gathered"."""
    return tuple(word[:5] for word in words(re.sub(r"\W", " ", text.casefold())))
