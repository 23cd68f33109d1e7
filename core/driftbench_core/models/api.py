"""Models behind an OpenAI-compatible chat API."""

import asyncio
import json
import os
import re
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pybase64 import b64encode_as_string
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt
from pydantic import Field as Setting
from pydantic_core import to_json

from .. import http, images
from ..calls import CallFailed, Transient
from ..errors import DriftBenchError
from ..limits import MAX_REPLY_BYTES
from ..text import whole
from .chat import Reply, Request
from .providers import OWN_SERVER, PROVIDERS
from .spec import ModelSpec, validated

if TYPE_CHECKING:
    from openai import AsyncOpenAI

DEFAULT_CONCURRENCY = 16

_FILTERED = re.compile(
    r"content.?(filter|policy|management)|data.?inspection.?failed|ResponsibleAIPolicy|invalid_prompt"
    r"|safety system|moderation|prohibited.content",
    re.I,
)
_NO_MODEL = re.compile(
    r"model.?not.?found|(unknown|invalid|unsupported|no such) model|not a valid model|pinned to"
    r"|model\b.{0,120}(does not exist|not found)",
    re.I,
)
_BAD_PARAMETER = re.compile(r"unsupported|not support|unrecognized|unknown param|deprecated|not permitted", re.I)
_KEPT_HEADERS = re.compile(r"accept|content-(type|length)|host|user-agent|connection|x-stainless-", re.I)


class ApiOptions(BaseModel):
    """`--model_args`. Any other name is sent as a request parameter; `none` leaves one out."""

    model_config = ConfigDict(extra="allow")

    temperature: float | None = 0.1
    max_tokens: PositiveInt | None = 1000
    timeout: PositiveFloat = 180
    max_image_side: int | None = Setting(None, ge=64)
    num_concurrent: PositiveInt = DEFAULT_CONCURRENCY


class ApiBackend:
    def __init__(self, spec: ModelSpec, concurrency: int | None) -> None:
        self._provider = provider = PROVIDERS.get(spec.provider, OWN_SERVER)
        self._url = spec.base_url or provider.url
        self._key = os.environ.get(provider.key_variable, "").strip() or None
        options = validated(ApiOptions, spec.args, spec.name)
        extra = options.model_extra or {}
        if ours := {"messages", "model", "stream", "n"} & set(extra):
            raise DriftBenchError(f"{', '.join(sorted(ours))} cannot be set in the model's arguments.")
        limit = {} if "max_completion_tokens" in extra else {provider.token_parameter: options.max_tokens}
        sent = {"temperature": options.temperature, **limit, **extra}
        self._timeout = options.timeout
        self._limits = replace(provider.images, max_side=options.max_image_side or provider.images.max_side)
        self.concurrency = concurrency or options.num_concurrent
        self.identity: dict[str, Any] = {
            "name": spec.name,
            "endpoint": self._url,
            "parameters": {name: value for name, value in sent.items() if value is not None},
            "image_limits": asdict(self._limits),
        }

    def check(self) -> None:
        if not self._key and self._provider is not OWN_SERVER:
            raise DriftBenchError(f"Set {self._provider.key_variable} to use {self.identity['name']}.")
        if not re.fullmatch(r"[!-~]*", self._key or ""):
            raise DriftBenchError(f"{self._provider.key_variable} holds characters that no key has.")

    @cached_property
    def _client(self) -> "AsyncOpenAI":
        """Made at the first uncached call, so that rescoring needs neither the SDK nor a key."""
        self.check()
        import openai

        hooks = [] if self._provider is PROVIDERS["openai"] else [self._own_headers]
        return openai.AsyncOpenAI(
            api_key=self._key or "none",
            base_url=self._url,
            max_retries=0,  # the caller retries, so that all calls share one view of the rate limit
            timeout=openai.Timeout(self._timeout, connect=10),
            http_client=openai.DefaultAioHttpClient(event_hooks={"request": hooks}),
        )

    async def _own_headers(self, request: Any) -> None:
        """The SDK adds OpenAI account headers from the environment. No one else may see them."""
        for name in [name for name in request.headers if not _KEPT_HEADERS.match(name)]:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    async def complete(self, request: Request) -> Reply:
        client = self._client
        import aiohttp
        import httpx2
        import openai

        body = await self._body(request)
        try:
            async with asyncio.timeout(self._timeout):
                # Posting bytes skips the SDK's typed copy of every request, which costs more than sending it.
                response = await client.post("/chat/completions", cast_to=httpx2.Response, content=body, stream=True)
                return self._read(await _capped(response))
        except openai.APIStatusError as error:
            return self._refusal(error.response)
        except TimeoutError:
            raise Transient(f"{self._url} gave no reply in time (timeout={self._timeout:g})") from None
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            cause: BaseException = error
            while cause.__cause__ and not isinstance(cause, aiohttp.ClientError):
                cause = cause.__cause__  # the SDK calls every connection error a timeout
            raise http.broken(self._url, cause, self._key) from None

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.close()

    async def _body(self, request: Request) -> bytes:
        content: str | list[dict[str, Any]] = request.text
        if request.image:
            try:
                media_type = images.acceptable_type(request.image, self._limits)
                data = request.image if media_type else await asyncio.to_thread(images.fit, request.image, self._limits)
            except images.BadImage as error:
                raise CallFailed(str(error)) from None
            url = f"data:{media_type or 'image/jpeg'};base64,{b64encode_as_string(data)}"
            content = [
                {"type": "text", "text": request.text},
                {"type": "image_url", "image_url": {"url": url}},
            ]
        messages = [{"role": "user", "content": content}]
        return to_json({"model": self.identity["name"], "messages": messages, **self.identity["parameters"]})

    def _read(self, body: bytes) -> Reply:
        text = http.redact(body.decode(errors="replace"), self._key)
        try:
            answer = json.loads(text)
            choice = answer["choices"][0]
            finish = choice.get("finish_reason")
            filtered = str(finish).startswith(("content_filter", "refusal"))
            message = (choice.get("message") or {}) if filtered else choice["message"]
            content = message.get("content") or message.get("refusal") or ""
            if isinstance(content, list):
                content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
            if finish == "error":
                raise ValueError
            usage = answer.get("usage") or {}
            return Reply(
                text=whole(content),
                finish_reason=finish and str(finish),
                refused=filtered or bool(message.get("refusal")),
                input_tokens=int(usage.get("prompt_tokens") or 0),
                output_tokens=int(usage.get("completion_tokens") or 0),
                model=str(answer.get("model") or "") or None,
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Transient(f"{self._url} sent something other than a chat reply: {text[:200]!r}") from None

    def _refusal(self, response: Any) -> Reply:
        """A content filter's error is the model's answer. Any other error is raised."""
        status, body = response.status_code, http.redact(response.text, self._key)
        if status in (400, 403) and _FILTERED.search(body):
            return Reply(body[:2000], "content_filter", refused=True)
        error = http.failure(self._url, status, body, response.headers, self._provider.key_variable)
        if type(error) is CallFailed:
            if status in (404, 405) or _NO_MODEL.search(body):
                raise DriftBenchError(f"Check the model name '{self.identity['name']}' and the URL. {error}")
            named = [name for name in self.identity["parameters"] if re.search(rf"\b{re.escape(name)}\b", body)]
            if named and _BAD_PARAMETER.search(body):
                raise DriftBenchError(f"The model rejects {named[0]}; pass --model_args {named[0]}=none. {error}")
        raise error


async def _capped(response: Any) -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise CallFailed(f"the reply is over the limit of {MAX_REPLY_BYTES:,} bytes")
    finally:
        await response.aclose()
    return bytes(body)
