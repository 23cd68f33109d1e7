"""A model behind an OpenAI-compatible chat API, as a backend."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from ...calls.failures import CallFailed, LostReply, Transient
from ...calls.service_errors import Cause, ErrorResponse, failure, proxy_hint
from ...calls.uploads import base64_image
from ...errors import DriftBenchError
from ...files import digest
from ...secrets import is_secret
from ..chat import Reply, Request
from ..providers import OWN_SERVER, PROVIDERS
from ..spec import ModelSpec
from .connection import Connection, Response
from .parameters import DEFAULT_MAX_TOKENS, TIER, ApiConfig, Parameters, version_1_parameters
from .responses import Unfinished, error_in, is_finished, reply_in, weights_in

_CHAT = "/chat/completions"
_LISTING_SECONDS = 20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ApiBackend:
    def __init__(self, spec: ModelSpec, concurrency: int | None) -> None:
        self._spec = spec
        provider = PROVIDERS.get(spec.provider, OWN_SERVER)
        self._url = spec.base_url or provider.url
        host = urlsplit(self._url).hostname or ""
        regional = (one for one in PROVIDERS.values() if one.domain and host.endswith(one.domain))
        self._rules = next(regional, provider).errors
        config = ApiConfig.of(spec, provider.token_parameter)
        self._parameters = config.parameters
        self._has_answered = False
        self._timeout = config.options.timeout
        self._limits = replace(provider.images, max_side=config.options.max_image_side or provider.images.max_side)
        self.cap = config.cap
        self.tier: str | None = self._parameters.values.get(TIER)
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
        self.identity = base_identity | {"parameters": self._parameters.recorded(self.cap.tokens)}
        with_default_cap = replace(self._parameters, cap_name=provider.token_parameter).recorded(DEFAULT_MAX_TOKENS)
        self.cache_identity = base_identity | {"parameters": with_default_cap}

    def check(self) -> None:
        self.connection.check()

    async def check_key(self) -> None:
        """A valid key may be refused the model list, so a refusal is confirmed with a free, empty chat request."""
        self.check()
        with suppress(CallFailed):
            for path, body in [("/models", None), (_CHAT, to_json({"model": self._spec.name, "messages": []}))]:
                error = ErrorResponse.parse(*await self.connection.send(path, body, _LISTING_SECONDS))
                if (cause := error.cause(self._rules)) not in (Cause.BAD_KEY, Cause.BLOCKED):
                    return
            raise self._failure(cause, error)

    async def served_weights(self) -> dict[str, Any] | None:
        if self._spec.provider == "server":
            self.check()
            with suppress(CallFailed, *_MALFORMED):
                listing = await self.connection.send("/models", None, _LISTING_SECONDS)
                return weights_in(json.loads(listing.text), self._spec.name)
        return None

    def accepts(self, cached: Reply) -> bool:
        if not is_finished(cached.finish_reason):
            return False
        if cached.received is None and cached.refused and cached.text and not (cached.model or cached.input_tokens):
            # Cache format 1 took any error that spoke of a filter for a refusal, a proxy's included.
            errors = (ErrorResponse.parse(status, cached.text, {}) for status in (400, 403))
            return any(error.cause(self._rules) is Cause.REFUSAL for error in errors)
        if cached.received is None and not (cached.text or cached.cut_off or cached.refused):
            return cached.output_tokens <= 1  # format 1 stored no text for an answer sent as reasoning
        # A reply obtained without a rejected default is not reused when the user sets that parameter.
        asked_for = self._parameters.set_by_user & self._parameters.recorded(None).keys()
        return asked_for <= (cached.parameters or {}).keys()

    async def complete(self, request: Request, max_tokens: int | None) -> Reply:
        """A rejected request costs nothing, so it is sent again at once without the default that was rejected."""
        self.check()
        parameters, rejected = self._parameters, set[str]()
        while True:
            # Built in one step, so that no other copy of the image waits for the reply.
            body = to_json(
                {"model": self._spec.name, "messages": await self._messages(request), **parameters.sent(max_tokens)}
            )
            result = self._read(await self.connection.send(_CHAT, body, self._timeout))
            if isinstance(result, Reply):
                if result.model or not result.refused:  # a filter's error says nothing about the parameters
                    self._parameters, self._has_answered = parameters, True
                break
            if max_tokens and parameters.is_cap_too_large(max_tokens, result):
                self._check_may_drop_cap(result)
                max_tokens = None  # our cap is over the model's own limit, so none is sent
                continue
            name = self._rejected_default(parameters, result)
            if name is None or name in rejected:
                raise self._failure(Cause.THIS_REQUEST, result)
            rejected.add(name)
            parameters = parameters.without(name)
        recorded = parameters.recorded(max_tokens)
        return result._replace(max_tokens=max_tokens, parameters=recorded, tier=result.tier or self.tier)

    async def batch_body(self, request: Request, max_tokens: int | None) -> dict[str, Any]:
        sent = {name: value for name, value in self._parameters.sent(max_tokens).items() if name != TIER}
        return {"model": self._spec.name, "messages": await self._messages(request), **sent}

    def parameters_now(self, max_tokens: int | None) -> dict[str, Any]:
        return self._parameters.recorded(max_tokens)

    def batch_reply(self, response: Response, sent: dict[str, Any]) -> Reply:
        """The reply in one row of a batch. A rejected default is dropped, and the row is then worth sending again."""
        result = self._read(response)
        if isinstance(result, Reply):
            self._has_answered = self._has_answered or self._is_current(sent)
            return result
        if self._is_current(sent):
            max_tokens = sent.get(self._parameters.cap_name)
            if max_tokens and self._parameters.is_cap_too_large(max_tokens, result):
                raise CallFailed(self._lower_the_cap(result))
            name = self._rejected_default(self._parameters, result)
            if name is None:
                raise self._failure(Cause.THIS_REQUEST, result)
            self._parameters = self._parameters.without(name)
        raise Transient(str(self._failure(Cause.THIS_REQUEST, result)))

    def failure_of(self, response: Response) -> Exception:
        error = ErrorResponse.parse(*response)
        return self._failure(error.cause(self._rules), error)

    async def close(self) -> None:
        await self.connection.close()

    def _is_current(self, sent: dict[str, Any]) -> bool:
        return sent == self._parameters.recorded(sent.get(self._parameters.cap_name))

    def _lower_the_cap(self, error: ErrorResponse) -> str:
        return f"Set a lower max_tokens in {self._spec.args_flag}. {self._failure(Cause.THIS_REQUEST, error)}"

    def _check_may_drop_cap(self, error: ErrorResponse) -> None:
        if self.cap.is_default and error.status != 429:
            return
        problem = self._lower_the_cap(error)
        # The room that a context leaves depends on the prompt, so other rows may fit.
        raise CallFailed(problem) if self._has_answered or "context" in error.message else DriftBenchError(problem)

    def _rejected_default(self, parameters: Parameters, error: ErrorResponse) -> str | None:
        name = parameters.named_in(error)
        # Some errors quote the whole request, so a name in the message does not count once the server has
        # accepted these parameters.
        if name != error.parameter and self._has_answered and parameters == self._parameters:
            return None
        if name in parameters.set_by_user:
            remedy = f"Take it out of {self._spec.args_flag}, or give it another value."
            said = self._failure(Cause.THIS_REQUEST, error)
            raise DriftBenchError(f"{self._spec.name} rejects {name}. {remedy} {said}")
        return name

    async def _messages(self, request: Request) -> list[dict[str, Any]]:
        return [{"role": "user", "content": await self._content(request)}]

    async def _content(self, request: Request) -> str | list[dict[str, Any]]:
        if not request.image:
            return request.text
        data, media_type = await base64_image(request.image, self._limits)
        url = f"data:{media_type};base64,{data}"
        return [{"type": "text", "text": request.text}, {"type": "image_url", "image_url": {"url": url}}]

    def _read(self, response: Response) -> Reply | ErrorResponse:
        """A reply, or an error that is about this request alone. Any other is raised."""
        result = self._parse(response)
        if isinstance(result, Reply) or (cause := result.cause(self._rules)) is Cause.THIS_REQUEST:
            return result
        if cause is Cause.REFUSAL:
            return Reply(result.message[:2000], "content_filter", refused=True)
        raise self._failure(cause, result)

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
