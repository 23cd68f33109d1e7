"""A model behind an OpenAI-compatible chat API, as a backend."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from ...calls.failures import CallFailed, LostReply, NoCapacity
from ...calls.service_errors import Cause, ErrorResponse, failure, proxy_hint
from ...calls.uploads import base64_image
from ...errors import DriftBenchError
from ...files import digest
from ...secrets import is_secret
from ..chat import Backend, Message, Reply, Request, image_first, parts_of
from ..cost.tokens import rule_for
from ..providers import FLEX, ONE_PRICE_DOMAINS, OWN_SERVER, PROMPT_CACHE, PROVIDERS, TIER_FACTORS
from ..spec import ModelSpec
from .connection import Connection, Response
from .parameters import DEFAULT_MAX_TOKENS, TIER, ApiConfig, Parameters, version_1_parameters
from .responses import Unfinished, error_in, is_finished, reply_in, weights_in

_CHAT = "/chat/completions"
_LISTING_SECONDS, _FLEX_SECONDS = 20, 900
_MIN_TOKEN_CAP = 100
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ApiBackend(Backend):
    def __init__(self, spec: ModelSpec, concurrency: int | None) -> None:
        self._spec = spec
        provider = PROVIDERS.get(spec.provider, OWN_SERVER)
        self._url = spec.base_url or provider.url
        host = urlsplit(self._url).hostname or ""
        regional = (other for other in PROVIDERS.values() if other.domain and host.endswith(other.domain))
        self._service = next(regional, provider)
        # Cache keys have this name for the token cap, whichever is sent.
        key_name = "max_completion_tokens" if spec.provider == "openai" else "max_tokens"
        config = ApiConfig.of(spec, key_name)
        self.parameters = parameters = config.parameters
        self._has_answered = False
        self._limits = replace(provider.images, max_side=config.options.max_image_side or provider.images.max_side)
        self.max_tokens, self.has_default_cap = config.options.max_tokens, config.has_default_cap
        self._has_tiers = not host.endswith(ONE_PRICE_DOMAINS)
        self.tier = parameters.values.get(TIER) if self._has_tiers else None
        is_slow = self.tier == FLEX and "timeout" not in spec.args
        self._timeout = _FLEX_SECONDS if is_slow else config.options.timeout
        self.concurrency = concurrency or config.options.num_concurrent
        self.connection = Connection(self._url, spec, config.headers, self.concurrency)

        # A WebP that is sent as PNG has the same pixels, so its replies stay cached.
        limits = {name: value for name, value in asdict(self._limits).items() if name != "takes_webp"}
        base_identity: dict[str, Any] = {"name": spec.name, "endpoint": self._url, "image_limits": limits}
        self.version_1_identity = base_identity | {"parameters": version_1_parameters(spec, config)}
        # A gateway may choose the model by a header, so headers are in the cache key. Secret ones are left out, so
        # that replies stay cached when an API key changes.
        if routing := {name: value for name, value in config.headers.items() if not is_secret(name)}:
            self.version_1_identity["header_digest"] = base_identity["header_digest"] = digest(routing)[:12]
        self.identity = base_identity | {"parameters": parameters.recorded(self.max_tokens)}
        with_default_cap = replace(parameters, cap_name=key_name).recorded(DEFAULT_MAX_TOKENS)
        self.cache_identity = base_identity | {"parameters": with_default_cap}

        if self._service.token_parameter != "max_tokens":
            self.parameters = replace(parameters, cap_name=self._service.token_parameter)
        # Left to itself, such a service charges extra to cache each prompt to its end, which no other shares.
        self._has_breakpoints = rule_for(spec.name).has_breakpoints
        if self._has_breakpoints:
            self.parameters = replace(self.parameters, values={PROMPT_CACHE: {"mode": "explicit"}} | parameters.values)
        if self.has_default_cap and isinstance(thinking := parameters.values.get("thinking"), dict):
            self.max_tokens = DEFAULT_MAX_TOKENS + int(thinking.get("budget_tokens") or 0)  # Claude needs more than it

    def check(self) -> None:
        self.connection.check()

    async def check_key(self) -> None:
        """Raise if the key is rejected. A valid key may be refused the model list, so an empty chat confirms it."""
        self.check()
        with suppress(CallFailed):
            for path, body in [("/models", None), (_CHAT, to_json({"model": self._spec.name, "messages": []}))]:
                error = ErrorResponse.parse(*await self.connection.send(path, body, _LISTING_SECONDS))
                if (cause := error.cause(self._service.errors)) not in (Cause.BAD_KEY, Cause.BLOCKED):
                    return
            raise self._failure(cause, error)

    async def served_weights(self) -> dict[str, Any] | None:
        if self._spec.provider == "server":
            self.check()
            with suppress(CallFailed, *_MALFORMED):
                return weights_in(json.loads(await self.connection.listing(_LISTING_SECONDS)), self._spec.name)
        return None

    def accepts(self, cached: Reply) -> bool:
        if not is_finished(cached.finish_reason):
            return False
        if cached.received is None and cached.refused and cached.text and not (cached.model or cached.input_tokens):
            # Cache format 1 took any error that spoke of a filter for a refusal, a proxy's included.
            errors = (ErrorResponse.parse(status, cached.text, {}) for status in (400, 403))
            return any(error.cause(self._service.errors) is Cause.REFUSAL for error in errors)
        if cached.received is None and not (cached.text or cached.cut_off or cached.refused):
            return cached.output_tokens <= 1  # format 1 stored no text for an answer sent as reasoning
        # A reply obtained without a rejected default is not reused when the user sets that parameter.
        missing = self.parameters.set_by_user - (cached.parameters or {}).keys()
        return not missing or missing.isdisjoint(self.parameters.recorded(None))

    async def complete(self, request: Request, max_tokens: int | None, shares_image: bool = False) -> Reply:
        """Send a request. A rejection is free, so the request goes again at once without a rejected default."""
        self.check()
        tried = [(self.parameters, max_tokens)]
        while True:
            parameters, cap = tried[-1]
            # Built in one step, so that no other copy of the image waits for the reply.
            body = to_json(await self.body(request, parameters, cap, shares_image))
            if isinstance(result := self.read(await self.connection.send(_CHAT, body, self._timeout)), Reply):
                break
            if (adapted := self.adapted(parameters, cap, result)) in tried:
                raise self._failure(Cause.THIS_REQUEST, result)
            tried.append(adapted)
        if result.model or not result.refused:  # a filter's error says nothing about the parameters
            self.parameters = parameters
        # A discount counts only if the service confirms it, and a surcharge unless the service denies it.
        tier = result.tier or (self.tier if TIER_FACTORS.get(self.tier, 1) > 1 else None)
        return result._replace(
            max_tokens=cap if cap == max_tokens else None,
            parameters=parameters.recorded(cap),
            tier=tier if self._has_tiers else None,
        )

    async def body(
        self, request: Request, parameters: Parameters, max_tokens: int | None, shares_image: bool = False
    ) -> dict[str, Any]:
        """The JSON body of a chat request."""
        body = {"model": self._spec.name, **parameters.sent(max_tokens)}
        # Only the start of a prompt can be cached, and the text differs from post to post.
        ordered = map(image_first, request.messages) if self._has_breakpoints else request.messages
        messages = [await self._with_image_urls(message) for message in ordered]
        if shares_image and PROMPT_CACHE in body:
            image = next(part for message in messages for part in parts_of(message) if part["type"] == "image_url")
            image["prompt_cache_breakpoint"] = {"mode": "explicit"}
            body.setdefault("prompt_cache_key", digest(request.images[0])[:32])  # routes them to one machine
        return body | {"messages": messages} | ({"tools": request.tools} if request.tools else {})

    async def _with_image_urls(self, message: Message) -> Message:
        if not isinstance(message["content"], list):
            return message
        parts = []
        for part in message["content"]:
            if part["type"] == "image":
                data, media_type = await base64_image(part["image"], self._limits)
                part = {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}
            parts.append(part)
        return message | {"content": parts}

    def read(self, response: Response) -> Reply | ErrorResponse:
        """Parse a response into a reply, or an error about this request alone. Any other error is raised."""
        result = self._parse(response)
        if isinstance(result, Reply):
            self._has_answered = True
            return result
        if (cause := result.cause(self._service.errors)) is Cause.REFUSAL:
            return Reply(result.message[:2000], "content_filter", refused=True)
        if cause is Cause.THIS_REQUEST:
            return result
        failure = self._failure(cause, result)
        is_flex = cause is Cause.RATE_LIMIT and self.parameters.values.get(TIER) == FLEX
        if is_flex and "rate_limit_exceeded" not in result.codes:
            raise NoCapacity(str(failure), result.wait)
        raise failure

    def adapted(
        self, parameters: Parameters, max_tokens: int | None, error: ErrorResponse
    ) -> tuple[Parameters, int | None]:
        """The parameters and token cap to send after a default was rejected. Raises for any other error."""
        failure = self._failure(Cause.THIS_REQUEST, error)
        if max_tokens and parameters.is_cap_at_fault(max_tokens, error):
            # A default cap is lowered and never left out, since nothing else bounds the bill.
            if self.has_default_cap and error.status != 429 and max_tokens >= 2 * _MIN_TOKEN_CAP:
                stated = [int(number) for number in re.findall(r"\b\d{3,6}\b", error.message)]
                return parameters, max([max_tokens // 2, *(number for number in stated if number < max_tokens)])
            problem = f"Set another max_tokens in {self._spec.args_flag}. {failure}"
            # The room that a context leaves depends on the prompt, so other rows may fit.
            raise CallFailed(problem) if self._has_answered or "context" in error.message else DriftBenchError(problem)
        name = parameters.named_in(error)
        # Some errors quote the whole request, so a name in the message does not count once the server has
        # accepted these parameters.
        if name is None or (name != error.parameter and self._has_answered and parameters == self.parameters):
            raise failure
        if name in parameters.set_by_user:
            remedy = f"Take it out of {self._spec.args_flag}, or give it another value."
            raise DriftBenchError(f"{self._spec.name} rejects {name}. {remedy} {failure}")
        return parameters.without(name), max_tokens

    def failure_of(self, response: Response) -> Exception:
        error = ErrorResponse.parse(*response)
        return self._failure(error.cause(self._service.errors), error)

    async def close(self) -> None:
        await self.connection.close()

    def _parse(self, response: Response) -> Reply | ErrorResponse:
        if response.status != 200:
            return ErrorResponse.parse(*response)
        try:
            answer = json.loads(response.text)
            if error := error_in(answer):
                return ErrorResponse.parse(200, json.dumps({"error": error}), response.headers)
            return reply_in(answer)
        except Unfinished as reason:
            raise LostReply(f"{self._url} gave up on a reply (finish_reason: {reason})") from None
        except _MALFORMED:
            problem = f"{self._url} sent something other than a chat reply: {response.text[:200]!r}"
            raise LostReply(problem + proxy_hint(self._url)) from None

    def _failure(self, cause: Cause, error: ErrorResponse) -> Exception:
        return failure(cause, error, self._url, self._spec.key_variable or "api_key_env")
