"""Dollars for tokens, from genai-prices or from `--price`."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from ...errors import DriftBenchError
from ..arguments import Args, parse_args, validated
from ..chat import Reply
from ..providers import FLEX, PROVIDERS, TIER_FACTORS
from ..spec import ModelSpec
from .tokens import rule_for

BATCH = "batch"
_MILLION = 1_000_000
_STEP = 1000  # where a long prompt costs more for each token, the threshold is a multiple of this


class GivenPrice(BaseModel):
    """Dollars per million tokens, for an ordinary call."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    input: NonNegativeFloat
    output: NonNegativeFloat


class Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


class Price:
    def __init__(self, source: str, given: Rates | None = None, listing: tuple[str, str] = ("", "")) -> None:
        self.source = source
        self._given = given
        self._listing = listing
        self._rates = cache(self._find_rates)

    @property
    def is_free(self) -> bool:
        return not any(self._rates(None, 1))

    def described(self) -> dict[str, Any]:
        rates = self._rates(None, 1)
        return {"input": round(rates.input, 6), "output": round(rates.output, 6), "source": self.source}

    def of_tokens(self, given: float, written: float, tier: str | None, read: float = 0, stored: float = 0) -> float:
        """The dollars for a call. Part of the `given` input may be `read` from the prompt cache or `stored` in it."""
        rates = self._rates(tier, max(int(-(-given // _STEP)), 1))
        cached = read * rates.cache_read + stored * rates.cache_write
        return (max(given - read - stored, 0) * rates.input + cached + written * rates.output) / _MILLION

    def at_most(self, given: float, written: float, tier: str | None) -> float:
        """The most that a call can cost. A service may ignore the tier, and may charge to cache the prompt."""
        tiers = {tier} if tier == BATCH else {tier, None}
        return max(self.of_tokens(given, written, billed, 0, stored) for billed in tiers for stored in (0, given))

    def of_reply(self, reply: Reply) -> float | None:
        """The dollars for a reply; None if its tokens were not counted. A filtered request costs nothing."""
        if not (reply.input_tokens or reply.refused or self.is_free):
            return None
        cached = reply.cache_read_tokens, reply.cache_write_tokens
        return self.of_tokens(reply.input_tokens, reply.output_tokens, reply.tier, *cached)

    def _find_rates(self, tier: str | None, steps: int) -> Rates:
        listed = self._listed_rates(tier, steps)
        # The list has the ordinary rates where it knows no others. A discount is then not assumed, but a surcharge is.
        is_unlisted = listed == self._listed_rates(None, steps) and (self._given or tier != FLEX)
        return Rates(*(rate * TIER_FACTORS.get(tier, 1) for rate in listed)) if is_unlisted else listed

    def _listed_rates(self, tier: str | None, steps: int) -> Rates:
        if self._given:
            return self._given
        from genai_prices import Usage, calc_price

        (provider, name), tokens = self._listing, steps * _STEP

        def per_million(**more: int) -> float:
            context = {"service_tier": tier} if tier and tier != BATCH else None
            listed = calc_price(Usage(input_tokens=tokens, **more), name, provider_id=provider, price_context=context)
            return float(listed.total_price * _MILLION / tokens)

        plain = per_million()
        read, stored = per_million(cache_read_tokens=tokens), per_million(cache_write_tokens=tokens)
        return Rates(plain, per_million(output_tokens=tokens) - plain, read, stored)


def find_price(spec: ModelSpec, given: GivenPrice | None = None) -> Price | None:
    """A model's price, or None if it is not known."""
    if given:
        read = 0.1 if rule_for(spec.name).has_breakpoints else 1  # other services' discounts differ
        return Price("--price", Rates(given.input, given.output, read * given.input, 1.25 * given.input))
    if spec.provider == "hf":
        return Price("local", Rates(0, 0, 0, 0))
    url = spec.base_url or PROVIDERS[spec.provider].url
    if not url.startswith("https:"):  # no listed service is reached without TLS, and the list is slow to load
        return None
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), spec.name, provider_api_url=url)
    except LookupError:
        return None
    price = Price(f"genai-prices {genai_prices.__version__}", listing=(listed.provider.id, spec.name))
    return None if price.is_free else price  # the list also has models for which it knows no price


def parse_prices(args: Args, roles: Collection[str]) -> dict[str, GivenPrice]:
    """Parse `input=X,output=Y` for the first role, and `judge.input=X,judge.output=Y` for another."""
    by_role: dict[str, dict[str, Any]] = {}
    for name, value in parse_args(args).items():
        if isinstance(value, dict):
            by_role.setdefault(name, {}).update(value)
        else:
            role, _, side = name.rpartition(".")
            by_role.setdefault(role or next(iter(roles), "model"), {})[side] = value
    return {role: validated(GivenPrice, values, f"the {role}'s --price") for role, values in by_role.items()}


def no_price(role: str, name: str) -> DriftBenchError:
    prefix = "" if role == "model" else f"{role}."
    return DriftBenchError(
        f"--max-cost needs the price of {name}, which is not known. Give it in dollars per million tokens: "
        f"--price {prefix}input=X,{prefix}output=Y. For a server of your own, both may be 0."
    )
