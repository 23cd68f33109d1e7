"""The most tokens that a reply may have. A default cap is raised for a model that needs room to think."""

from dataclasses import dataclass

from ..terminal import warn
from .chat import Reply
from .thinking import needs_more_room

CEILING = 16_000
_GROWTH = 4


@dataclass
class TokenCap:
    name: str  # of the model
    asked: int | None  # by the user, or the default
    is_default: bool  # a cap that the user set is never raised
    learned: int = 0
    ceiling: int = CEILING

    @property
    def tokens(self) -> int | None:
        return self.learned or self.asked

    def should_ask_again(self, reply: Reply) -> bool:
        """Whether a reply was cut off and a new request would have a higher cap. It may raise the cap."""
        if not reply.cut_off or reply.max_tokens is None:
            return False
        if self.asked is None or reply.max_tokens < min(self.asked, self.tokens or 0):
            return True
        return needs_more_room(reply) and self.raise_above(reply.max_tokens)

    def raise_above(self, tokens: int) -> bool:
        """Raise the cap above `tokens`. Returns False if it cannot be higher."""
        if not self.is_default or tokens >= self.ceiling:
            return False
        if (self.tokens or 0) <= tokens:
            self.learned = min(_GROWTH * tokens, self.ceiling)
            warn(f"{self.name} needs more room than {tokens:,} tokens, so it now gets up to {self.learned:,}.")
        return True
