"""From what a user types to the model that is meant."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from ..errors import DriftBenchError, explain
from .providers import PROVIDERS

Options = TypeVar("Options", bound=BaseModel)
Args = str | Mapping[str, Any] | None

# lm-eval names a kind of model and puts the model itself in --model_args.
_LM_EVAL_KINDS = {
    "hf": "hf",
    "hf-multimodal": "hf",
    "openai-chat-completions": "openai",
    "local-chat-completions": "openai",
    "anthropic-chat": "anthropic",
}


def parse_args(args: Args) -> dict[str, Any]:
    """`a=1,b=none` or a JSON object, as lm-eval takes them."""
    if not isinstance(args, str):
        return dict(args or {})
    try:
        if args.lstrip().startswith("{"):
            return dict(json.loads(args))
        pairs = [item.split("=", 1) for item in args.split(",") if item.strip()]
        return {key.strip(): _value(value.strip()) for key, value in pairs}
    except ValueError:
        raise DriftBenchError("Write arguments as name=value,name=value or as a JSON object.") from None


def _value(text: str) -> Any:
    words = {"none": None, "true": True, "false": False}
    try:
        return words[text.lower()] if text.lower() in words else json.loads(text)
    except ValueError:
        return text


def validated(kind: type[Options], values: Mapping[str, Any], owner: str) -> Options:
    try:
        return kind.model_validate(values, extra=kind.model_config.get("extra", "forbid"))
    except ValidationError as error:
        known = ", ".join(kind.model_fields) or "none"
        raise DriftBenchError(f"Bad setting for {owner}: {explain(error)}. Its settings: {known}.") from None


@dataclass(frozen=True)
class ModelSpec:
    provider: str  # a key of PROVIDERS, "hf", or "server"
    name: str
    base_url: str | None = None
    args: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, model: str, base_url: str | None = None, args: Args = None) -> "ModelSpec":
        options = parse_args(args)
        base_url = options.pop("base_url", None) or base_url
        if model in _LM_EVAL_KINDS:
            name = options.pop("pretrained", None) or options.pop("model", "")
            model = f"{_LM_EVAL_KINDS[model]}:{name}"
        if "api_key" in options:
            raise DriftBenchError("Keys are read from the environment only; docs/models.md names the variables.")
        provider, _, name = model.partition(":")
        if provider not in (*PROVIDERS, "hf"):
            provider, name = "", model
        if not name:
            raise DriftBenchError(f"'{model}' names no model. Write, for example, openai:gpt-4o-mini.")
        if base_url:
            base_url = _checked(base_url)
            own = next((key for key, known in PROVIDERS.items() if known.url == base_url), None)
            return cls("server", name, base_url, options) if own is None else cls(own, name, None, options)
        return cls(provider or _obvious_provider(name), name, None, options)


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise DriftBenchError("The base URL must look like http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise DriftBenchError("A base URL is recorded in results, so it may hold no login or query. "
                              "Put the key in DRIFTBENCH_API_KEY.")  # fmt: skip
    return url.rstrip("/").removesuffix("/chat/completions")


def _obvious_provider(name: str) -> str:
    if "/" in name or Path(name).is_dir():
        return "hf"
    for key, provider in PROVIDERS.items():
        if name.startswith(provider.bare_names):
            return key
    prefixes = ", ".join(f"{key}:" for key in (*PROVIDERS, "hf"))
    raise DriftBenchError(f"Cannot tell who serves '{name}'. Put one of {prefixes} before it, or give --base-url.")
