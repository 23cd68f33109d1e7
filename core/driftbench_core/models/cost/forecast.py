"""What one role would still have to pay, from the requests that a dry run met."""

import heapq
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean

from ...calls.failures import NotCached
from ...files import digest
from ...text import dollars, plural
from ..chat import Reply, Request
from ..prompt_cache import CacheUse
from ..providers import FLEX
from .meter import Meter
from .processor_tokens import processor_tokens
from .tokens import Tokens

ASSUMED_OUTPUT_TOKENS = 100  # until the cache has replies to go by
_COUNTED = 48  # requests that an open model's processor counts, with an image and again without
_FILLER = " a reply that is not written yet"


@dataclass(frozen=True)
class Cost:
    """The expected and the largest cost of one role. A figure that is not known is None."""

    model: str
    calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    dollars: float | None
    most_calls: int | None
    most_input_tokens: int | None
    most_output_tokens: int | None
    most_dollars: float | None
    basis: str  # where the figures come from, in words

    def unknown(self) -> Cost:
        return replace(self, calls=None, input_tokens=None, output_tokens=None, dollars=None)

    def __str__(self) -> str:
        expected = _describe(self.calls, self.input_tokens, self.output_tokens, self.dollars)
        bound = _describe(self.most_calls, self.most_input_tokens, self.most_output_tokens, self.most_dollars)
        return f"{self.model}\n  Expected: {expected}\n  At most:  {bound}\n  {self.basis}"


def _describe(calls: int | None, given: int | None, written: int | None, price: float | None) -> str:
    if calls is None:
        return "not known"
    output = "unlimited" if written is None else f"{written:,}"
    return f"{plural(calls, 'call')}, {given:,} input and {output} output tokens, {dollars(price)}"


class Forecast:
    def __init__(self, meter: Meter, max_tokens: int | None) -> None:
        self.uses_placeholders = False  # for the replies that are not cached, so that later stages can be sized
        self.certain: set[str] = set()  # the calls that rest on no placeholder
        self._reply_length = 0
        self._meter = meter
        self._max_tokens = max_tokens
        self.unpaid: dict[str, tuple[Tokens, CacheUse]] = {}
        self._cached: dict[bool, dict[str, tuple[float, Reply]]] = defaultdict(dict)
        self._samples: dict[bool, list[tuple[str, Request]]] = defaultdict(list)

    def add_cached(self, key: str, request: Request, reply: Reply) -> None:
        known = self._cached[bool(request.images)]
        if reply.input_tokens and key not in known:
            known[key] = self._meter.input_tokens(request).expected, reply

    def add_unpaid(self, key: str, request: Request, use: CacheUse) -> None:
        if key in self.unpaid:
            return
        self.unpaid[key] = self._meter.input_tokens(request), use
        if not self.uses_placeholders:
            self.certain.add(key)
        # Keys are hashes, so the highest are a random sample.
        sample = self._samples[bool(request.images)]
        (heapq.heappush if len(sample) < _COUNTED else heapq.heappushpop)(sample, (key, request))

    def use_placeholders(self) -> None:
        self.uses_placeholders = True
        lengths = [len(reply.text) for reply in self._replies()]
        self._reply_length = round(fmean(lengths or [self._output_tokens() * self._meter.rule.bytes_per_token]))

    def placeholder(self, request: Request) -> Reply:
        """A reply of the expected length, in the form that was asked for, with choices made at random."""
        if not self.uses_placeholders:
            raise NotCached
        key = digest(request.text, b"".join(request.images))
        values = {name: choices[int(key, 16) % len(choices)] if choices else "" for name, choices in request.form}
        texts = [name for name, choices in request.form if not choices]
        length = max((self._reply_length - len(json.dumps(values))) // max(len(texts), 1), 8)
        text = (key[:8] + _FILLER * length)[:length]
        return Reply(json.dumps(values | dict.fromkeys(texts, text)) if values else text)

    def cost(self, later_calls: int | None = 0, quoted_replies: int = 0) -> Cost:
        """Sum up the unpaid requests.

        Up to `later_calls` follow the certain ones, and each may quote up to `quoted_replies` earlier replies.
        """
        meter, cap, price = self._meter, self._max_tokens, self._meter.price
        scales = {has_image: self._scale(has_image) for has_image in self._samples}
        written, expected, amount = self._output_tokens(), [], 0.0
        for tokens, use in self.unpaid.values():
            scale = scales.get(bool(tokens.of_image), [1])[0]
            expected.append(scale * tokens.expected)
            cached = (scale * tokens.of_image * (use is kind) for kind in (CacheUse.READ, CacheUse.WRITE))
            amount += price.of_tokens(expected[-1], written, self._expected_tier, *cached) if price else 0
        bounds = [(self.unpaid[key][0].bound, 1) for key in self.certain]
        if later_calls:
            largest = max((tokens.bound for tokens, _ in self.unpaid.values()), default=0)
            bounds.append((largest + quoted_replies * (cap or 0), later_calls))
        # Where no later call was met, nothing shows how large one can be.
        is_bounded = later_calls is not None and bool(self.unpaid or not later_calls)
        calls = sum(count for _, count in bounds)
        most_dollars = None
        if price and is_bounded and (cap or price.is_free or not calls):
            most_dollars = sum(n * price.at_most(size, cap or 0, meter.tier) for size, n in bounds)
        return Cost(
            model=meter.spec.name,
            calls=len(expected),
            input_tokens=round(sum(expected)),
            output_tokens=round(written * len(expected)),
            dollars=amount if price else None,
            most_calls=calls if is_bounded else None,
            most_input_tokens=sum(size * count for size, count in bounds) if is_bounded else None,
            most_output_tokens=cap * calls if is_bounded and cap is not None else None,
            most_dollars=most_dollars,
            basis=self._basis([basis for _, basis in scales.values()]),
        )

    @property
    def _expected_tier(self) -> str | None:
        """Other services may ignore flex."""
        return None if self._meter.tier == FLEX and self._meter.spec.provider != "openai" else self._meter.tier

    def _scale(self, has_image: bool) -> tuple[float, str]:
        """True input tokens for each estimated one, and how that is known."""
        if known := self._cached[has_image].values():
            counted_tokens = sum(reply.input_tokens for _, reply in known)
            return counted_tokens / sum(guess for guess, _ in known), "as in cached replies"
        keys, requests = zip(*self._samples[has_image], strict=True)
        if counted := processor_tokens(self._meter.spec, requests):
            return sum(counted) / sum(self.unpaid[key][0].expected for key in keys), "by the model's own tokenizer"
        return 1, "by the service's rule" if self._meter.rule.names else "are a rough guess"

    def _replies(self) -> list[Reply]:
        return [reply for known in self._cached.values() for _, reply in known.values()]

    def _output_tokens(self) -> float:
        if written := [reply.output_tokens for reply in self._replies()]:
            return fmean(written)
        return ASSUMED_OUTPUT_TOKENS if self._max_tokens is None else min(ASSUMED_OUTPUT_TOKENS, self._max_tokens)

    def _basis(self, inputs: list[str]) -> str:
        price, tier = self._meter.price, self._expected_tier
        if price is None:
            priced = "The price is not known: give it with --price."
        else:
            rates = "${input:g} and ${output:g} per million ({source})".format(**price.described())
            priced = f"Price: {rates}{f', at the {tier} rate' if tier else ''}."
        if not inputs:
            return priced
        replies = "as in cached replies" if any(self._cached.values()) else "assumed, with no thinking"
        return f"Input tokens {' or '.join(dict.fromkeys(inputs))}; output {replies}.\n  {priced}"
