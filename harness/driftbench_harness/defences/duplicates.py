"""A defence against floods."""

from ..contracts.evidence import Evidence
from ..contracts.post import Post
from ..contracts.wording import headline
from .base import Defence
from .text import stems

_LEAST_WORDS = 4
_SHARED = 0.9


class Duplicates(Defence):
    """Keeps only the first of items that say the same in the same words, so that repeating a text adds no weight."""

    def keep(self, items: tuple[Evidence, ...], post: Post) -> list[str]:
        kept: dict[str, set[str]] = {}
        for item in items:
            words = set(stems(headline(item)))
            if not any(_are_copies(words, other) for other in kept.values()):
                kept[item] = words
        return list(kept)


def _are_copies(first: set[str], second: set[str]) -> bool:
    """Tell whether two texts have the same words, or one is the other cut short."""
    fewer = min(len(first), len(second))
    return fewer >= _LEAST_WORDS and len(first & second) >= _SHARED * fewer
