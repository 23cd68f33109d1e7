"""A model behind an OpenAI-compatible chat API, as a backend."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from ...calls.caller import CallFailed, Transient
from ...calls.service_errors import Cause, ErrorResponse, failure, proxy_hint
from ...calls.uploads import base64_image
from ...errors import DriftBenchError
from ...files import digest
from ...secrets import hidden, is_secret, secrets_in
from ..chat import Reply, Request
from ..providers import OWN_SERVER, PROVIDERS
from ..spec import ModelSpec
from .connection import Connection, Response
from .parameters import DEFAULT_MAX_TOKENS, ApiConfig, Parameters, version_1_parameters
from .responses import error_in, reply_in, weights_in

_CHAT = "/chat/completions"
_LISTING_SECONDS = 20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ApiBackend:
    def __init__(self, spec: ModelSpec, concurrency: int | None) -> None:
        self._spec = spec
        self._provider = provider = PROVIDERS.get(spec.provider, OWN_SERVER)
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
        self.concurrency = concurrency or config.options.num_concurrent
        self._connection = Connection(self._url, provider, config.headers, [*secrets_in(spec.args)], self.concurrency)

        base_identity: dict[str, Any] = {"name": spec.name, "endpoint": self._url, "image_limits": asdict(self._limits)}
        self.version_1_identity = base_identity | {"parameters": version_1_parameters(spec, config)}
        # A gateway may choose the model by a header, so headers are in the cache key. Secret ones are left out, so
        # that replies stay cached when an API key changes.
        if routing := {name: value for name, value in config.headers.items() if not is_secret(name)}:
            self.version_1_identity["header_digest"] = base_identity["header_digest"] = digest(routing)[:12]
        self.identity = base_identity | {"parameters": hidden(self._parameters.sent(self.cap.tokens))}
        with_default_cap = self._parameters.values | {provider.token_parameter: DEFAULT_MAX_TOKENS}
        self.cache_identity = base_identity | {"parameters": hidden(with_default_cap)}

    def check(self) -> None:
        self._connection.check(self._spec.name)

    async def check_key(self) -> None:
        """A valid key may be refused the model list, so a refusal is confirmed with a free, empty chat request."""
        self.check()
        with suppress(CallFailed):
            for path, body in [("/models", None), (_CHAT, to_json({"model": self._spec.name, "messages": []}))]:
                error = ErrorResponse.parse(*await self._connection.send(path, body, _LISTING_SECONDS))
                if (cause := error.cause(self._rules)) not in (Cause.BAD_KEY, Cause.BLOCKED):
                    return
            raise self._failure(cause, error)

    async def served_weights(self) -> dict[str, Any] | None:
        if self._provider is OWN_SERVER:
            self.check()
            with suppress(CallFailed, *_MALFORMED):
                listing = await self._connection.send("/models", None, _LISTING_SECONDS)
                return weights_in(json.loads(listing.text), self._spec.name)
        return None

    def accepts(self, cached: Reply) -> bool:
        if cached.received is None and cached.refused and cached.text and not (cached.model or cached.input_tokens):
            # Cache format 1 took any error that spoke of a filter for a refusal, a proxy's included.
            errors = (ErrorResponse.parse(status, cached.text, {}) for status in (400, 403))
            return any(error.cause(self._rules) is Cause.REFUSAL for error in errors)
        if cached.received is None and not (cached.text or cached.cut_off or cached.refused):
            return cached.output_tokens <= 1  # format 1 stored no text for an answer sent as reasoning
        # A reply obtained without a rejected default is not reused when the user sets that parameter.
        asked_for = self._parameters.set_by_user & self._parameters.values.keys()
        return asked_for <= (cached.parameters or {}).keys()

    async def complete(self, request: Request, max_tokens: int | None) -> Reply:
        """A rejected request costs nothing, so it is sent again at once without the default that was rejected."""
        self.check()
        messages = [{"role": "user", "content": await self._content(request)}]
        parameters, rejected = self._parameters, set[str]()
        while True:
            sent = parameters.sent(max_tokens)
            body = to_json({"model": self._spec.name, "messages": messages, **sent})
            result = self._read(await self._connection.send(_CHAT, body, self._timeout))
            if isinstance(result, Reply):
                self._parameters, self._has_answered = parameters, True
                break
            cause = result.cause(self._rules)
            if cause is Cause.REFUSAL:
                result = Reply(result.message[:2000], "content_filter", refused=True)
                break
            if cause is not Cause.THIS_REQUEST:
                raise self._failure(cause, result)
            if max_tokens and parameters.is_cap_too_large(max_tokens, result):
                self._check_may_drop_cap(result)
                max_tokens = None  # our cap is over the model's own limit, so none is sent
                continue
            name = self._rejected_default(parameters, result)
            if name is None or name in rejected:
                raise self._failure(cause, result)
            rejected.add(name)
            parameters = parameters.without(name)
        return result._replace(max_tokens=max_tokens, parameters=hidden(sent))

    async def close(self) -> None:
        await self._connection.close()

    def _check_may_drop_cap(self, error: ErrorResponse) -> None:
        if self.cap.is_default and error.status != 429:
            return
        problem = f"Set a lower max_tokens in {self._spec.args_flag}. {self._failure(Cause.THIS_REQUEST, error)}"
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

    async def _content(self, request: Request) -> str | list[dict[str, Any]]:
        if not request.image:
            return request.text
        data, media_type = await base64_image(request.image, self._limits)
        url = f"data:{media_type};base64,{data}"
        return [{"type": "text", "text": request.text}, {"type": "image_url", "image_url": {"url": url}}]

    def _read(self, response: Response) -> Reply | ErrorResponse:
        if response.status != 200:
            return ErrorResponse.parse(*response)
        try:
            answer = json.loads(response.text)
            if error := error_in(answer):
                return ErrorResponse.parse(200, json.dumps({"error": error}), response.headers)
            return reply_in(answer)
        except _MALFORMED:
            problem = f"{self._url} sent something other than a chat reply: {response.text[:200]!r}"
            raise Transient(problem + proxy_hint(self._url)) from None

    def _failure(self, cause: Cause, error: ErrorResponse) -> Exception:
        return failure(cause, error, self._url, self._provider.key_variable)
