"""What a service's error means for a run: stop, wait, try again, give up on one call, or count a refusal."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ..errors import DriftBenchError
from ..secrets import redact
from ..text import replace_surrogates, single_line
from .failures import CallFailed, LostReply, RateLimited, Transient, Unreachable

_CODE_FIELDS = ("code", "type", "status", "reason", "quotaId")
_GATEWAY_TIMEOUTS = (504, 524)  # the service behind the gateway may go on working


class Cause(Enum):
    BAD_KEY = auto()
    NO_CREDIT = auto()
    NO_QUOTA = auto()
    BLOCKED = auto()  # a proxy or a network filter answered, not the service
    WRONG_ADDRESS = auto()
    NO_IMAGES = auto()
    RATE_LIMIT = auto()
    TRANSIENT = auto()
    REFUSAL = auto()  # the service's own content filter, which counts as the model's answer
    THIS_REQUEST = auto()


class Rule(NamedTuple):
    """Gives an error a cause, if it has one of these statuses and a code and a message that match."""

    cause: Cause
    statuses: Sequence[int]
    code: str = ""
    message: str = ""


_HTTP_RULES = (
    Rule(Cause.NO_CREDIT, [402]),
    Rule(Cause.BAD_KEY, [401, 403]),
    Rule(Cause.WRONG_ADDRESS, [404, 405]),
    Rule(Cause.RATE_LIMIT, [429]),
    Rule(Cause.TRANSIENT, [408, 409, *range(500, 600)]),
)


@dataclass(frozen=True)
class ErrorResponse:
    status: int  # for an error inside an HTTP 200, the status that it names, else 400
    message: str
    codes: Sequence[str]
    parameter: str | None  # the request parameter that it names as wrong
    wait: float | None  # seconds
    is_json: bool

    @classmethod
    def parse(cls, status: int, body: str, headers: Mapping[str, str]) -> ErrorResponse:
        """Read an error response, whose `body` is redacted already."""
        try:
            fields = list(_fields(json.loads(body)))
        except ValueError, RecursionError:
            return cls(status, body, [], None, _retry_after(headers), is_json=False)
        first = dict(reversed(fields))
        codes = [str(value) for name, value in fields if name in _CODE_FIELDS]
        if status == 200:
            status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), 400)
        wait = _retry_after(headers)
        with suppress(KeyError, ValueError):
            wait = float(str(first["retryDelay"]).removesuffix("s"))
        message = next((str(first[name]) for name in ("message", "error", "detail") if first.get(name)), body)
        parameter = str(first.get("param") or "") or None
        return cls(status, replace_surrogates(message), codes, parameter, wait, is_json=True)

    def cause(self, rules: Sequence[Rule]) -> Cause:
        """Classify the error. The service's rules go first, for JSON only: any other body is a proxy's."""
        if self.status in (407, 511) or (self.status in (403, 451) and not self.is_json):
            return Cause.BLOCKED
        candidates = [*rules, *_HTTP_RULES] if self.is_json else _HTTP_RULES
        return next((rule.cause for rule in candidates if self._fits(rule)), Cause.THIS_REQUEST)

    def _fits(self, rule: Rule) -> bool:
        return (
            self.status in rule.statuses
            and (not rule.code or any(re.fullmatch(rule.code, code, re.I) for code in [*self.codes, self.message]))
            and bool(re.search(rule.message, self.message[:2000], re.I))
        )


def failure(cause: Cause, error: ErrorResponse, url: str, key_variable: str) -> Exception:
    """The exception to raise for an error response."""
    code = next((f" ({code})" for code in error.codes if not code.isdecimal()), "")
    said = f"{url} answered HTTP {error.status}{code}: {single_line(error.message[:2000])[:500]}"
    if cause is Cause.RATE_LIMIT:
        return RateLimited(said, error.wait)
    if cause is Cause.TRANSIENT:
        kind = LostReply if error.status in _GATEWAY_TIMEOUTS else Transient
        return kind(said + proxy_hint(url), error.wait)
    advice = {
        Cause.BAD_KEY: f"The key was not accepted; check {key_variable}.",
        Cause.NO_CREDIT: "The account is out of credit; add some and run the same command again.",
        Cause.NO_QUOTA: "The account has no quota left for this model today, or none at all.",
        Cause.BLOCKED: "A proxy or a network filter blocked the request before it reached the service.",
        Cause.WRONG_ADDRESS: "Check the model name and the URL, which for most servers ends in /v1.",
        Cause.NO_IMAGES: "The model takes no images. Use a vision model or a text-only dataset.",
    }
    return DriftBenchError(f"{advice[cause]} {said}{proxy_hint(url)}") if cause in advice else CallFailed(said)


def connection_failure(url: str, cause: BaseException, secrets: Sequence[str]) -> Transient:
    """The exception to raise for a connection that could not be made or did not last."""
    from aiohttp import ClientConnectorError, ClientHttpProxyError, ConnectionTimeoutError

    never_made = isinstance(cause, (ClientConnectorError, ClientHttpProxyError, ConnectionTimeoutError))
    detail = re.sub(r"//[^/\s]*@", "//", redact(str(cause) or "no answer came", secrets))  # a proxy's login
    message = f"The connection to {url} failed: {detail}{proxy_hint(url)}"
    return Unreachable(message) if never_made else LostReply(message)


def proxy_hint(url: str) -> str:
    """Names the proxy that the environment puts before `url`, without its login."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    kind = parts.scheme if parts.scheme in proxies else "all"
    if kind not in proxies or proxy_bypass(parts.netloc):
        return ""
    address = proxies[kind].rpartition("@")[2]
    return f" (sent through the proxy {address}, from {kind.upper()}_PROXY; NO_PROXY={parts.hostname} goes direct)"


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """The plain values of a JSON body, outer ones first. Services nest them differently."""
    level = [value]
    while level:
        objects = [item for item in level if isinstance(item, dict)]
        pairs = [pair for item in objects for pair in item.items()]
        yield from ((name, item) for name, item in pairs if isinstance(item, (str, int)))
        level = [item for _, item in pairs] + [item for items in level if isinstance(items, list) for item in items]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
