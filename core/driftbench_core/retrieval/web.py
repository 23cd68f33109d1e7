"""Search the web: Serper for text, Cloud Vision's web detection for images."""

import json
import os
import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from ..calls.caller import Call, Caller
from ..calls.failures import LostReply, NotCached
from ..calls.ledger import Ledger
from ..calls.service_errors import Cause, ErrorResponse, Rule, connection_failure, failure, proxy_hint
from ..calls.uploads import base64_image
from ..data.rows import ImageEvidence, TextEvidence
from ..errors import DriftBenchError
from ..files import digest
from ..images import ImageLimits
from ..secrets import redact
from ..text import replace_surrogates, unescape

# google.rpc codes, as an image's own `error` gives them, and the HTTP status that each stands for.
_RPC_STATUS = {4: 504, 7: 403, 8: 429, 10: 409, 13: 500, 14: 503, 16: 401}
_VISION_LIMITS = ImageLimits(max_bytes=7_000_000)  # the JSON may be 10 MB


class Service:
    """A paid search API. Only a well-formed answer is cached, so a failure never reads as "nothing found"."""

    url: str
    key_variable: str
    key_header: str
    errors: tuple[Rule, ...]
    price: float  # dollars for one search, on the service's dearest plan

    def __init__(self, ledger: Ledger, concurrency: int, dry_run: bool) -> None:
        self.unpaid: set[str] = set()  # the searches that a dry run did not find in the cache
        self._dry_run = dry_run
        self._cache = ledger.cache
        self._caller = Caller(ledger, ledger.open_account(self.url), concurrency)
        self._key = os.environ.get(self.key_variable, "").strip()

    def check(self) -> None:
        if not self._key:
            raise DriftBenchError(f"Set {self.key_variable} to search {urlsplit(self.url).hostname}.")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        self.check()
        timeout = aiohttp.ClientTimeout(total=60, sock_connect=10)
        return aiohttp.ClientSession(headers={self.key_header: self._key}, timeout=timeout, trust_env=True)

    async def close(self) -> None:
        await self._caller.drain()
        if "_session" in vars(self):
            await self._session.close()

    async def _search(self, key: str, send: Callable[[], Awaitable[bytes]]) -> Any:
        if (stored := self._cache.get(key)) is None and self._dry_run:
            self.unpaid.add(key)
            raise NotCached
        return json.loads(stored or await self._caller.call(Call(key, send, lambda: self.price, lambda _: self.price)))

    async def _post(self, body: dict[str, Any]) -> bytes:
        try:
            async with self._session.post(self.url, json=body, allow_redirects=False) as response:
                text = redact(await response.text(errors="replace"), [self._key])
        except (aiohttp.ClientError, TimeoutError) as error:
            raise connection_failure(self.url, error, [self._key]) from None
        if response.status != 200:
            raise self._failure(ErrorResponse.parse(response.status, text, response.headers))
        try:
            return json.dumps(self._hits(json.loads(text))).encode()
        except ValueError, LookupError, TypeError, AttributeError:
            problem = f"{self.url} sent something other than search results: {text[:200]!r}"
            raise LostReply(problem + proxy_hint(self.url)) from None

    def _failure(self, error: ErrorResponse) -> Exception:
        return failure(error.cause(self.errors), error, self.url, self.key_variable)

    def _hits(self, answer: Any) -> list[dict[str, str | None]]:
        raise NotImplementedError


class Serper(Service):
    url = "https://google.serper.dev/search"
    key_variable = "SERPER_API_KEY"
    key_header = "X-API-KEY"
    errors = (Rule(Cause.NO_CREDIT, [400], message="credits"),)
    price = 0.001

    async def search_text(self, query: str) -> list[TextEvidence]:
        body = {"q": query, "num": 10, "gl": "us", "hl": "en"}
        hits = await self._search(digest(self.url, body), lambda: self._post(body))
        return [{"query": query, "title": hit["title"], "snippet": hit["snippet"], "url": hit["url"]} for hit in hits]

    def _hits(self, answer: Any) -> list[dict[str, str | None]]:
        hits = answer.get("organic", []) if "searchParameters" in answer else answer["organic"]
        return [
            {"title": _text(hit.get("title")), "snippet": _text(hit.get("snippet")), "url": _text(hit.get("link"))}
            for hit in hits
        ]


class CloudVision(Service):
    url = "https://vision.googleapis.com/v1/images:annotate"
    key_variable = "GOOGLE_VISION_API_KEY"
    key_header = "X-Goog-Api-Key"  # not in the URL, where errors would show it
    errors = (Rule(Cause.BAD_KEY, [400], message="api key"),)
    price = 0.0035

    async def search_image(self, image: bytes) -> list[ImageEvidence]:
        features = [{"type": "WEB_DETECTION", "maxResults": 20}]

        async def send() -> bytes:
            content, _ = await base64_image(image, _VISION_LIMITS)
            return await self._post({"requests": [{"image": {"content": content}, "features": features}]})

        hits: list[ImageEvidence] = await self._search(digest(self.url, features, image), send)
        return hits

    def _hits(self, answer: Any) -> list[dict[str, str | None]]:
        (response,) = answer["responses"]
        if error := response.get("error"):
            raise self._failure(ErrorResponse.parse(_RPC_STATUS.get(error.get("code"), 400), json.dumps(error), {}))
        return [
            {
                "title": _text(re.sub(r"</?\w+>", "", page.get("pageTitle", ""))),
                "source": urlsplit(page.get("url", "")).hostname,
                "url": _text(page.get("url")),
            }
            for page in response.get("webDetection", {}).get("pagesWithMatchingImages", [])
        ]


def _text(value: str | None) -> str | None:
    return replace_surrogates(unescape(value or "")).strip() or None
