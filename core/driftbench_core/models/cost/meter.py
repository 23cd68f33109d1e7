"""What one model's calls cost."""

import math
from dataclasses import dataclass
from functools import cached_property

from ...images import ImageLimits
from ..chat import Reply, Request
from ..providers import PROMPT_CACHE
from ..spec import ModelSpec
from .prices import Price
from .tokens import TokenRule, Tokens, input_tokens, rule_for

_MIN_CACHED_TOKENS = 1024


@dataclass(frozen=True)
class Meter:
    spec: ModelSpec
    price: Price | None
    tier: str | None  # that its calls ask for

    @cached_property
    def rule(self) -> TokenRule:
        return rule_for(self.spec.name)

    @property
    def is_free(self) -> bool:
        return bool(self.price and self.price.is_free)

    def input_tokens(self, request: Request) -> Tokens:
        return input_tokens(request, self.rule, self.spec.args.get("max_image_side") or ImageLimits().max_side)

    def cacheable_tokens(self, request: Request) -> float:
        """The first image's tokens, if the service's prompt cache would keep it."""
        has_breakpoints = self.rule.has_breakpoints and PROMPT_CACHE not in self.spec.args
        tokens = self.input_tokens(request).of_image if has_breakpoints else 0
        return tokens if tokens >= _MIN_CACHED_TOKENS else 0

    def billed(self, reply: Reply) -> float | None:
        return self.price.of_reply(reply) if self.price else None

    def max_cost(self, request: Request, max_tokens: int | None) -> float:
        """The worst case of a call, in dollars."""
        if self.is_free:
            return 0
        if self.price is None or max_tokens is None:
            return math.inf
        return self.price.at_most(self.input_tokens(request).bound, max_tokens, self.tier)
