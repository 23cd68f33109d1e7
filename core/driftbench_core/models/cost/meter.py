"""What one model's calls cost."""

import math
from dataclasses import dataclass
from functools import cached_property

from ...images import ImageLimits
from ..chat import Request
from ..spec import ModelSpec
from .prices import Price
from .tokens import TokenRule, Tokens, input_tokens, rule_for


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

    def most(self, request: Request, max_tokens: int | None) -> float:
        """The worst case of a call, in dollars."""
        if self.is_free:
            return 0
        if self.price is None or max_tokens is None:
            return math.inf
        return self.price.of_tokens(self.input_tokens(request).most, max_tokens, self.tier, at_most=True)
