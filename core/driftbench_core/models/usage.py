"""What one role's replies cost, and where they came from."""

from collections import Counter
from typing import Any

from ..text import plural
from .chat import Reply
from .cost.prices import Price

_TOKENS = ("input_tokens", "output_tokens", "thinking_tokens")


class Usage:
    """Distinct calls and their tokens: all that the results use, and those paid for in this run."""

    def __init__(self, price: Price | None = None) -> None:
        self._price = price
        self._nanodollars: Counter[str] = Counter()  # whole numbers, so that the order of replies changes no sum
        self._unpriced: set[str] = set()
        self._keys: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._served_as: set[str] = set()
        self._reused_on: set[str | None] = set()
        self._sent: list[dict[str, Any]] = []

    def add_paid(self, reply: Reply) -> None:
        """Count a reply that was paid for, even if it was cut off and is asked for again."""
        self._count(reply, "paid_")

    def add_lost(self) -> None:
        """Count a call that gave no reply, and that the service may have billed."""
        self._counts["paid_lost_calls"] += 1

    def dollars(self, prefix: str = "") -> float | None:
        """The sum of the replies' costs. None if the price, or any reply's token count, is not known."""
        return None if prefix in self._unpriced else self._nanodollars[prefix] / 1e9

    def add_used(self, key: str, reply: Reply, *, reused: bool) -> None:
        if key in self._keys:
            return
        self._keys.add(key)
        self._count(reply, "")
        if reused:
            self._counts["reused_calls"] += 1
            self._reused_on.add(reply.received)
        if reply.model:
            self._served_as.add(reply.model)
        if reply.parameters is not None:
            entry = next((entry for entry in self._sent if entry["parameters"] == reply.parameters), None)
            if entry is None:
                self._sent.append(entry := {"calls": 0, "parameters": reply.parameters})
            entry["calls"] += 1

    def sent(self) -> list[dict[str, Any]]:
        """Each set of parameters that was sent, with its number of calls. The most common is first."""
        return sorted(map(dict, self._sent), key=lambda entry: (-entry["calls"], str(entry["parameters"])))

    def summary(self) -> dict[str, Any]:
        names = [prefix + name for prefix in ("", "paid_") for name in ("calls", *_TOKENS)]
        names += ["paid_lost_calls", "reused_calls"]
        days = sorted(self._reused_on, key=lambda day: day or "")
        return {name: self._counts[name] for name in names} | {
            "dollars": self.dollars(),
            "paid_dollars": self.dollars("paid_"),
            "price": self._price and self._price.described(),
            "reused_from": [days[0], days[-1]] if days else [],
            "served_as": sorted(self._served_as),
            "sent": self.sent(),
        }

    def _count(self, reply: Reply, prefix: str) -> None:
        self._counts[prefix + "calls"] += 1
        for name in _TOKENS:
            self._counts[prefix + name] += getattr(reply, name)
        if self._price and (cost := self._price.of_reply(reply)) is not None:
            self._nanodollars[prefix] += round(cost * 1e9)
        else:
            self._unpriced.add(prefix)


def describe_reuse(summary: dict[str, Any]) -> str:
    """A sentence on the replies that came from the cache. Those of cache format 1 have no date."""
    if not summary["reused_calls"]:
        return "No reply was reused from the cache."
    days = dict.fromkeys(day or "an unrecorded date" for day in summary["reused_from"])
    return f"Reused from the cache: {plural(summary['reused_calls'], 'reply', 'replies')}, from {' to '.join(days)}."
