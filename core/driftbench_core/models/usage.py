"""What one role's replies cost, and where they came from."""

from collections import Counter
from typing import Any

from .chat import Reply

_TOKENS = ("input_tokens", "output_tokens", "thinking_tokens")


class Usage:
    """Distinct calls and their tokens: all that the results use, and those paid for in this run."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._served_as: set[str] = set()
        self._reused_on: set[str | None] = set()
        self._parameters: list[dict[str, Any]] = []
        self._parameter_calls: Counter[int] = Counter()  # by place in the list

    def add_paid(self, reply: Reply) -> None:
        """Also for a reply that was cut off and then asked for again."""
        self._count(reply, "paid_")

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
            if reply.parameters not in self._parameters:
                self._parameters.append(reply.parameters)
            self._parameter_calls[self._parameters.index(reply.parameters)] += 1

    def sent(self) -> list[dict[str, Any]]:
        """Each set of parameters that was sent, with its number of calls. The most common is first."""
        ranked = sorted(self._parameter_calls.items(), key=lambda item: (-item[1], str(self._parameters[item[0]])))
        return [{"calls": calls, "parameters": self._parameters[place]} for place, calls in ranked]

    def summary(self) -> dict[str, Any]:
        names = [prefix + name for prefix in ("", "paid_") for name in ("calls", *_TOKENS)] + ["reused_calls"]
        days = sorted(self._reused_on, key=lambda day: day or "")
        return {name: self._counts[name] for name in names} | {
            "reused_from": [days[0], days[-1]] if days else [],
            "served_as": sorted(self._served_as),
            "sent": self.sent(),
        }

    def _count(self, reply: Reply, prefix: str) -> None:
        self._counts[prefix + "calls"] += 1
        for name in _TOKENS:
            self._counts[prefix + name] += getattr(reply, name)


def describe_reuse(summary: dict[str, Any]) -> str:
    """A sentence on the replies that came from the cache. Those of cache format 1 have no date."""
    if not summary["reused_calls"]:
        return "No reply was reused from the cache."
    days = dict.fromkeys(day or "an unrecorded date" for day in summary["reused_from"])
    return f"Reused from the cache: {summary['reused_calls']:,} replies, from {' to '.join(days)}."
