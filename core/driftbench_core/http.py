"""What an HTTP error means for a run: stop, wait, try again, or give up on one call."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from .calls import CallFailed, RateLimited, Transient, Unreachable
from .errors import DriftBenchError
from .text import one_line

# Services disagree on the status for these, so the body decides.
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|spend_limit|usage_limit_exceeded|billing_hard_limit|arrearage"
    r"|not enough credits|insufficient (balance|credit)",
    re.I,
)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)|invalid.api.key|valid api key", re.I)


def redact(text: str, key: str | None) -> str:
    # Placeholder keys such as "x" or "EMPTY" are no secret, and replacing them would garble replies.
    return text.replace(key, "[key]") if key and len(key) >= 8 else text


def failure(service: str, status: int, body: str, headers: Mapping[str, str], key_variable: str) -> Exception:
    """The exception to raise for an error response. `body` must be redacted already."""
    said = f"{service} answered HTTP {status}: {one_line(body)[:500]}"
    if status == 402 or _NO_CREDIT.search(body):
        return DriftBenchError(f"The account is out of credit; add some and run the same command again. {said}")
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(body)):
        return DriftBenchError(f"The key was not accepted; check {key_variable}. {said}")
    wait = _retry_after(headers)
    if status == 429 and "request too large" not in body.lower():
        return RateLimited(said, wait)
    if status in (408, 409) or status >= 500:
        return Transient(said, wait)
    return CallFailed(said)


def broken(service: str, cause: BaseException, key: str | None) -> Transient:
    """The exception to raise for a connection that could not be made or did not last."""
    from aiohttp import ClientConnectorError, ConnectionTimeoutError

    kind = Unreachable if isinstance(cause, (ClientConnectorError, ConnectionTimeoutError)) else Transient
    return kind(f"The connection to {service} failed: {redact(str(cause) or type(cause).__name__, key)}")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
