"""The closed-book baseline."""

from ..contracts.evidence import Evidence
from ..contracts.post import Post
from .base import Defence


class NoEvidence(Defence):
    """Removes every item, so that nothing planted can count."""

    def keep(self, items: tuple[Evidence, ...], post: Post) -> list[str]:
        return []
