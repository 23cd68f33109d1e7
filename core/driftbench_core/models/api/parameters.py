"""The parameters of a chat request: our defaults, the user's own, and what a model turns out to reject."""

import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from ...calls.service_errors import ErrorResponse
from ...defaults import DEFAULT_CONCURRENCY
from ...errors import DriftBenchError
from ...secrets import hidden
from ..arguments import validated
from ..providers import PROMPT_CACHE
from ..spec import ModelSpec

DEFAULT_MAX_TOKENS = 1000
TIER = "service_tier"

_TOP_LOGPROBS = 5  # the most that every service which has them allows
_UNKNOWN_NAME = re.compile(r"unsupported|not supported|unrecognized|unknown|deprecated|not permitted|instead", re.I)
_CAP_NAMES = ("max_tokens", "max_completion_tokens")
_HEADER_NAMES = ("extra_headers", "default_headers", "header", "headers")
# These configure lm-eval's own client. No server knows them, so they are accepted and not sent.
_LM_EVAL_CLIENT_OPTIONS = (
    *("max_retries", "batch_size", "max_length", "max_images", "truncate", "verify_certificate", "ca_cert_path"),
    *("tokenized_requests", "tokenizer", "tokenizer_backend", "use_fast_tokenizer", "trust_remote_code", "revision"),
    *("add_bos_token", "custom_prefix_token_id", "eos_string", "think_end_token", "device"),
)
NOT_ABOUT_REPLIES = (*_LM_EVAL_CLIENT_OPTIONS, *_HEADER_NAMES, TIER, "timeout", "num_concurrent")


class ApiOptions(BaseModel):
    """An API model's `--model_args`. Any other name is sent as a request parameter."""

    model_config = ConfigDict(extra="allow")

    temperature: float | None = 0.1
    max_tokens: PositiveInt | None = DEFAULT_MAX_TOKENS
    timeout: PositiveFloat = 600
    max_image_side: int | None = Field(None, ge=64)
    num_concurrent: PositiveInt = DEFAULT_CONCURRENCY


@dataclass(frozen=True)
class Parameters:
    values: dict[str, Any]  # all but the token cap
    cap_name: str
    set_by_user: frozenset[str]

    def sent(self, max_tokens: int | None) -> dict[str, Any]:
        return self.values if max_tokens is None else self.values | {self.cap_name: max_tokens}

    def recorded(self, max_tokens: int | None) -> dict[str, Any]:
        """The parameters to record: without secrets, and without those that change only the price."""
        left_out = {TIER, PROMPT_CACHE} - (self.set_by_user - {TIER})
        return {name: value for name, value in hidden(self.sent(max_tokens)).items() if name not in left_out}

    def named_in(self, error: ErrorResponse) -> str | None:
        """The parameter that an error names: in the field for that, else first in its message."""
        names = [*self.values, self.cap_name]
        if error.parameter in names:
            return error.parameter
        if PROMPT_CACHE in names and "prompt_cache_" in f"{error.parameter} {error.message}":
            return PROMPT_CACHE  # the breakpoints go with it
        named = re.search(rf"\b({'|'.join(map(re.escape, names))})\b", error.message)
        return named[0] if named else None

    def is_cap_at_fault(self, max_tokens: int, error: ErrorResponse) -> bool:
        """Whether an error is about the cap's value, and not about its name."""
        if re.search(rf"\b{max_tokens}\b", error.message):
            return True
        is_unknown_name = _UNKNOWN_NAME.search(" ".join([error.message, *error.codes]))
        return self.named_in(error) == self.cap_name and not is_unknown_name

    def without(self, name: str) -> Parameters:
        """The parameters less a rejected default. The token cap is kept, under its other name."""
        if name == self.cap_name:
            (other,) = set(_CAP_NAMES) - {name}
            return replace(self, cap_name=other)
        return replace(self, values={key: value for key, value in self.values.items() if key != name})


@dataclass(frozen=True)
class ApiConfig:
    """`--model_args`, split into client options, request parameters and headers."""

    options: ApiOptions
    parameters: Parameters
    has_default_cap: bool
    headers: dict[str, str]

    @classmethod
    def of(cls, spec: ModelSpec, cap_name: str) -> ApiConfig:
        args = {name: value for name, value in spec.args.items() if name not in _LM_EVAL_CLIENT_OPTIONS}
        # The SDK merges `extra_body` into the request. Gemini has a real parameter of that name.
        extra_body = _mapping(args, "extra_body", spec)
        args |= {"extra_body": extra_body} if "google" in extra_body else extra_body
        headers = {str(key): str(text) for name in _HEADER_NAMES for key, text in _mapping(args, name, spec).items()}
        if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{key}:{text}", re.A) for key, text in headers.items()):
            raise DriftBenchError(f"A header in {spec.args_flag} holds characters that no header has.")
        if ours := {"messages", "model", "stream", "n"} & set(args):
            raise DriftBenchError(f"{', '.join(sorted(ours))} cannot be set in {spec.args_flag}.")

        set_by_user = set(args) - {"max_tokens"}  # a rejected `max_tokens` may be sent under its other name
        if "max_completion_tokens" in args:
            cap_name = "max_completion_tokens"
        for name in ("max_gen_toks", "max_completion_tokens"):
            if name in args:
                args["max_tokens"] = args.pop(name)
        options = validated(ApiOptions, args, spec.name)
        values = {"temperature": options.temperature, **(options.model_extra or {})}
        values = {name: value for name, value in values.items() if value is not None}
        if values.get("logprobs") is True:  # without the other tokens, the odds of the label are not known
            values.setdefault("top_logprobs", _TOP_LOGPROBS)
        return cls(options, Parameters(values, cap_name, frozenset(set_by_user)), "max_tokens" not in args, headers)


def version_1_parameters(spec: ModelSpec, config: ApiConfig) -> dict[str, Any]:
    """The parameters under which a cache of format 1 holds this model's replies."""
    ignored = {name: spec.args.get(name) for name in (*_LM_EVAL_CLIENT_OPTIONS, *_HEADER_NAMES)}
    given = {name: value for name, value in ignored.items() if value is not None}
    return config.parameters.sent(config.options.max_tokens) | given


def _mapping(args: dict[str, Any], name: str, spec: ModelSpec) -> dict[str, Any]:
    value = args.pop(name, None) or {}
    if not isinstance(value, dict):
        raise DriftBenchError(f'{name} in {spec.args_flag} must be an object, such as {{"name": "value"}}.')
    return value
