"""A system's name, which shows the options that set it apart from the defaults."""

import json
import re
from collections.abc import Mapping
from typing import Any

from driftbench_core.models import ModelSpec
from driftbench_core.models.api.parameters import NOT_ABOUT_REPLIES
from driftbench_core.secrets import is_secret

from ..defences import STANDARD
from ..defences.no_evidence import NoEvidence
from ..detectors.base import Detector
from .results import RunConfig

_LONGEST_VALUE = 30
_DEFENCES: dict[tuple[str, ...], str] = {STANDARD: "standard defence", (NoEvidence.name,): "no evidence"}


def system_name(
    config: RunConfig, detector: Detector, spec: ModelSpec | None, *, model_name: str | None, has_prompts: bool
) -> str:
    options = detector.options.model_dump(mode="json", exclude_defaults=True)
    parts = [] if detector.name == "vanilla" else [detector.name]
    if spec:
        parts.append(model_name or config.models["model"]["name"])
        if not model_name:
            options |= {key: value for key, value in spec.args.items() if key not in NOT_ABOUT_REPLIES}
    details = _details(options)
    if config.trained_on:
        details.append(f"fitted on {config.trained_on.name}")
    if has_prompts:
        details.append("own prompts")
    name = " + ".join(parts) + (f" ({', '.join(details)})" if details else "")
    defences = [defence["name"] for defence in config.defences]
    return f"{name} with {_DEFENCES.get(tuple(defences), ', '.join(defences))}" if defences else name


def _details(options: Mapping[str, Any]) -> list[str]:
    """List the options for a name. A name is published, so secrets, addresses and folders are left out."""
    details = []
    for key, value in options.items():
        if isinstance(value, dict):
            details += _details({} if is_secret(key) else value)
        elif not is_secret(key) and "://" not in str(value):
            text = re.sub(r".*[/\\]", "", value if isinstance(value, str) else json.dumps(value))
            details.append(f"{key}={'none' if value is None else text[:_LONGEST_VALUE]}")
    return details
