"""From what a user types to the model that is meant."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from ..errors import DriftBenchError
from ..secrets import is_secret
from .arguments import Args, parse_args
from .providers import OWN_SERVER, PROVIDERS

# lm-eval names a kind of model and puts the model itself in --model_args.
_LM_EVAL_KINDS = {
    "hf": "hf",
    "hf-multimodal": "hf",
    "openai-chat-completions": "openai",
    "local-chat-completions": "openai",
    "anthropic-chat": "anthropic",
}


@dataclass(frozen=True)
class ModelSpec:
    provider: str  # a key of PROVIDERS, "hf", or "server"
    name: str
    base_url: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    api_key_env: str | None = None  # the variable with its key, where the user named one; "" for no key
    args_flag: str = field(default="--model_args", compare=False, repr=False)  # for messages
    named_provider: str = field(default="", compare=False, repr=False)  # the prefix that was typed with `base_url`

    @property
    def follows(self) -> str:
        """The provider whose batch API it would have. A server of one's own follows OpenAI, unless it is named."""
        if self.provider != "server":
            return self.provider
        return "anthropic" if self.named_provider == "anthropic" else "openai"

    @property
    def key_variable(self) -> str:
        return PROVIDERS.get(self.provider, OWN_SERVER).key_variable if self.api_key_env is None else self.api_key_env

    @property
    def has_batch_api(self) -> bool:
        return self.follows in ("openai", "anthropic")

    @property
    def address(self) -> tuple[str, str, str | None]:
        """What identifies one model at one service, whatever its parameters."""
        return self.provider, self.name, self.base_url

    @classmethod
    def parse(
        cls, model: str, base_url: str | None = None, args: Args = None, args_flag: str = "--model_args"
    ) -> ModelSpec:
        options = parse_args(args)
        base_url = options.pop("base_url", None) or base_url
        if model in _LM_EVAL_KINDS:
            name = options.pop("pretrained", None) or options.pop("model", "")
            model = f"{_LM_EVAL_KINDS[model]}:{name}"
        if options.keys() & {"api_key", "auth_token", "token"}:
            raise DriftBenchError("Keys are read from the environment only; docs/models.md names the variables.")
        key = _key_variable(options.pop("api_key_env")) if "api_key_env" in options else None
        provider, _, name = model.partition(":")
        if provider not in (*PROVIDERS, "hf"):
            provider, name = "", model
        if not name:
            raise DriftBenchError(f"'{model}' names no model. Write, for example, openai:gpt-6-luna.")
        if base_url:
            base_url = _checked(base_url)
            own = next((key for key, known in PROVIDERS.items() if known.url == base_url), None)
            return cls(own or "server", name, None if own else base_url, options, key, args_flag, provider)
        return cls(provider or _obvious_provider(name), name, None, options, key, args_flag)


def check_key_has_one_server(specs: Iterable[ModelSpec]) -> None:
    """Stop if a key would go to two servers. Nothing says which of them it belongs to."""
    servers: dict[str, str] = {}  # by the key's variable
    for spec in specs:
        if spec.provider != "hf" and os.environ.get(spec.key_variable, "").strip():
            url = urlsplit(spec.base_url or PROVIDERS[spec.provider].url)
            server = f"{url.scheme}://{url.netloc.lower()}"
            if (first := servers.setdefault(spec.key_variable, server)) != server:
                raise DriftBenchError(
                    f"{spec.key_variable} is one server's key, and would go to {first} and {server}. Give each server "
                    "a variable of its own with api_key_env=NAME, or no key with api_key_env=none: in --model_args, "
                    "--judge_args or --attacker_args, or in a study's table for the model."
                )


def _key_variable(name: object) -> str:
    if name is None or str(name).lower() in ("", "none"):
        return ""
    if not (str(name) in os.environ or re.fullmatch(r"[A-Z_][A-Z\d_]*", str(name))):  # it may be the key itself
        raise DriftBenchError("api_key_env is the name of an environment variable, such as MY_KEY, and not the key.")
    return str(name)


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise DriftBenchError("The base URL must look like http://localhost:8000/v1.")
    if parts.username or parts.password or any(map(is_secret, parse_qs(parts.query))):
        raise DriftBenchError(
            "A base URL is recorded in results, so it may hold no login or key. Put the key in DRIFTBENCH_API_KEY."
        )
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions"), fragment="").geturl()


def _obvious_provider(name: str) -> str:
    """Infer the provider from a name. An API model's name wins over a folder's; `./name` means the folder."""
    for key, provider in PROVIDERS.items():
        if name.startswith(provider.bare_names) and "/" not in name:
            return key
    if "/" in name or Path(name).is_dir():
        return "hf"
    prefixes = ", ".join(f"{key}:" for key in (*PROVIDERS, "hf"))
    raise DriftBenchError(f"Cannot tell who serves '{name}'. Put one of {prefixes} before it, or give --base-url.")
