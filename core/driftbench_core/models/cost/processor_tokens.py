"""Count a request's tokens as a server would, with the processor of an open model."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ...data.location import HUB_ID
from ...errors import DriftBenchError
from ..arguments import validated
from ..chat import Request
from ..local import weights
from ..local.options import LocalOptions
from ..spec import ModelSpec


def processor_tokens(spec: ModelSpec, requests: Sequence[Request]) -> list[int] | None:
    """Count each request's tokens, or give None if the model's processor is not at hand. Loads no weights."""
    name = spec.name if spec.provider == "hf" else spec.provider == "server" and _folder_of(spec.name)
    if not (name and find_spec("transformers") and find_spec("torch")):
        return None
    from ..local.prompting import Prompter

    # A server keeps the model's own settings, and holds no reply to a form.
    options = validated(LocalOptions, spec.args, spec.name) if spec.provider == "hf" else None
    try:
        prompter = Prompter(name, weights.revision_of(name, options.revision if options else None), options)
        return [prompter.count(request) for request in requests]
    except DriftBenchError, ValueError:
        return None


def _folder_of(name: str) -> str | None:
    """Where a served model lies on this machine. Its name may be private, so the Hub is not asked about it."""
    if Path(name).is_dir():
        return name
    from huggingface_hub import try_to_load_from_cache

    config = HUB_ID.fullmatch(name) and "@" not in name and try_to_load_from_cache(name, "tokenizer_config.json")
    return str(Path(config).parent) if isinstance(config, str) else None
