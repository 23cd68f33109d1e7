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
    """None unless the model is named by a repository or a folder that can be had. No weights are loaded."""
    is_open = spec.provider in ("hf", "server") and (HUB_ID.fullmatch(spec.name) or Path(spec.name).is_dir())
    if not (requests and is_open and find_spec("transformers") and find_spec("torch")):
        return None
    from ..local.prompting import Prompter

    # A server keeps the model's own settings, and holds no reply to a form.
    options = validated(LocalOptions, spec.args, spec.name) if spec.provider == "hf" else None
    try:
        prompter = Prompter(spec.name, weights.revision_of(spec.name, options.revision if options else None), options)
        return [prompter.count(request) for request in requests]
    except (DriftBenchError, ValueError):
        return None
