"""HTTP to one chat server. Only that server's own key is sent to it."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from ...calls.failures import MaybeBilled, TimedOut
from ...calls.service_errors import connection_failure
from ...errors import DriftBenchError
from ...limits import MAX_REPLY_BYTES
from ...secrets import redact, secrets_in
from ..spec import ModelSpec

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

_CONNECT_SECONDS = 10
_KEPT_HEADERS = re.compile(
    rb"accept|content-(type|length)|host|user-agent|connection|x-stainless-|anthropic-version", re.I
)


class Response(NamedTuple):
    status: int
    text: str  # without any secret that the server echoed
    headers: Mapping[str, str]


class Connection:
    def __init__(self, url: str, spec: ModelSpec, headers: dict[str, str], concurrency: int) -> None:
        self.url = url
        self._host = urlsplit(url).hostname
        self._spec = spec
        self._key = os.environ.get(spec.key_variable, "").strip()
        self._secrets = [self._key, *secrets_in(spec.args)]
        self._base_url, _, query = url.partition("?")
        self._query = dict(parse_qsl(query))
        key_headers = {"Authorization": f"Bearer {self._key}"}
        if "api-version" in self._query:  # an Azure deployment
            key_headers["api-key"] = self._key
        self._headers = key_headers | headers if self._key else headers
        self._concurrency = concurrency
        self._answers = 0
        self._last_answer = 0.0

    def check(self) -> None:
        spec = self._spec
        if not self._key and spec.key_variable and (spec.provider != "server" or spec.api_key_env):
            raise DriftBenchError(f"Set {spec.key_variable} to use {spec.name}.")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise DriftBenchError(f"{spec.key_variable} holds characters that no key has.")

    async def send(self, path: str, body: bytes | None, timeout: float) -> Response:
        """Send a POST, or a GET if there is no body."""
        import openai

        # The SDK's own HTTP client and headers, without its typed request and response, which take longer than sending.
        method, url = "GET" if body is None else "POST", self._base_url + path
        request = self._http.build_request(
            method, url, content=body, params=self._query or None, headers=self._sdk_headers
        )
        try:
            async with self.translating_errors(openai), self._time_limit(timeout):
                response = await self._http.send(request, stream=True)
                text = (await _read_limited(response)).decode(errors="replace")
        except TimeoutError:
            raise TimedOut(f"{self.url} gave no reply in time (timeout={timeout:g})") from None
        if response.status_code == 200:
            self._answers += 1
            self._last_answer = asyncio.get_running_loop().time()
        return self.response(response.status_code, text, response.headers)

    async def listing(self, timeout: float) -> str:
        """Get the server's list of models. Empty if it gives none. Rescoring needs no more, so it imports no SDK."""
        import httpx2

        with suppress(httpx2.HTTPError, httpx2.InvalidURL, OSError):
            client = httpx2.AsyncClient(
                timeout=None, follow_redirects=True, event_hooks={"request": [self._set_headers]}
            )
            async with client, asyncio.timeout(timeout):
                request = client.build_request("GET", f"{self._base_url}/models", params=self._query or None)
                body = await _read_limited(await client.send(request, stream=True))
                return redact(body.decode(errors="replace"), self._secrets)
        return ""

    def response(self, status: int, text: str, headers: Mapping[str, str]) -> Response:
        return Response(status, redact(text, self._secrets), headers)

    @asynccontextmanager
    async def translating_errors(self, sdk: Any) -> AsyncIterator[None]:
        """Raise an SDK's connection errors as ours."""
        import aiohttp
        import httpx2

        try:
            yield
        except TimeoutError:
            raise
        except (sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            cause: BaseException = error
            while cause.__cause__ and not isinstance(cause, aiohttp.ClientError):
                cause = cause.__cause__  # the SDK calls every connection error a timeout
            raise connection_failure(self.url, cause, self._secrets) from None

    async def close(self) -> None:
        for client in filter(None, map(vars(self).get, ("openai", "anthropic"))):
            await client.close()

    @cached_property
    def openai(self) -> AsyncOpenAI:
        """The OpenAI client. It is made at the first request, so that rescoring needs no SDK."""
        import openai

        return openai.AsyncOpenAI(
            api_key=self._key or "none",
            base_url=self._base_url,
            default_query=self._query,
            max_retries=0,  # the caller retries, so that all calls share one view of the rate limit
            http_client=self._http,
        )

    @cached_property
    def _http(self) -> Any:
        import openai

        timeout = openai.Timeout(None, connect=_CONNECT_SECONDS)
        return openai.DefaultAioHttpClient(timeout=timeout, event_hooks={"request": [self._set_headers]})

    @cached_property
    def _sdk_headers(self) -> dict[str, str]:
        return {name: value for name, value in self.openai.default_headers.items() if isinstance(value, str)}

    @cached_property
    def anthropic(self) -> AsyncAnthropic:
        """The Anthropic client, for Message Batches, which Anthropic's OpenAI-compatible API lacks."""
        import anthropic

        async def set_headers(request: Any) -> None:
            await self._set_headers(request)
            if request.headers.get("Authorization") == f"Bearer {self._key}":
                del request.headers["Authorization"]
                request.headers["x-api-key"] = self._key

        return anthropic.AsyncAnthropic(
            api_key=self._key or "none",
            base_url=self._base_url.removesuffix("/v1"),
            max_retries=0,
            http_client=anthropic.DefaultAsyncHttpxClient(event_hooks={"request": [set_headers]}),
        )

    async def _set_headers(self, request: Any) -> None:
        """Add our headers. For any host but OpenAI, remove the account headers that the SDK adds."""
        is_named_host = request.url.host == self._host  # and not one that a redirect names
        if self._spec.provider != "openai" or not is_named_host:
            kept = [(name, value) for name, value in request.headers.raw if _KEPT_HEADERS.match(name)]
            request.headers = type(request.headers)(kept)
        if is_named_host and self._headers:
            request.headers.update(self._headers)

    @asynccontextmanager
    async def _time_limit(self, seconds: float) -> AsyncIterator[None]:
        """Time out a request. The clock restarts with each answer to one ahead of it in the server's queue."""
        loop, answers_before = asyncio.get_running_loop(), self._answers

        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            may_be_queued = self._answers - answers_before <= self._concurrency
            if may_be_queued and self._last_answer + seconds > loop.time():
                timer = loop.call_at(self._last_answer + seconds, check)
            else:
                limit.reschedule(loop.time())

        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(seconds, check)
            try:
                yield
            finally:
                timer.cancel()


async def _read_limited(response: Any) -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise MaybeBilled(f"the reply is over the limit of {MAX_REPLY_BYTES:,} bytes")
    finally:
        await response.aclose()
    return bytes(body)
