"""`name=value,...` as lm-eval takes it, for models and detectors."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import DriftBenchError, explain

Args = str | Mapping[str, Any] | None

_BEFORE_A_NAME = re.compile(r",(?=[\s,]*+[\w.-]++\s*+=)")  # other commas belong to a list or a dict
# For these, `none` is a value that the API takes. For any other name it means "leave it out".
_TAKE_NONE = ("reasoning_effort", "reasoning_format", "tool_choice")


def parse_args(args: Args) -> dict[str, Any]:
    """Parse `a=1,b=[2,3]` or one object. Values are JSON, Python literals or plain text."""
    if not isinstance(args, str):
        return dict(args or {})
    try:
        if args.lstrip().startswith("{"):
            return dict(_value(args.strip()))
        pairs = [item.split("=", 1) for item in _BEFORE_A_NAME.split(args) if item.strip(", ")]
        texts = {name.strip(", "): text.strip(", ") for name, text in pairs}
        words = {name: "none" for name in _TAKE_NONE if texts.get(name, "").lower() == "none"}
        return {name: _value(text) for name, text in texts.items()} | words
    except ValueError, TypeError:
        raise DriftBenchError("Write arguments as name=value,name=value or as a JSON object.") from None


def _value(text: str) -> Any:
    words = {"none": None, "true": True, "false": False}
    with suppress(ValueError):
        return words[text.lower()] if text.lower() in words else json.loads(text)
    if text.startswith(("{", "[", "'")):
        try:
            return json.loads(json.dumps(ast.literal_eval(text)))
        except SyntaxError:
            raise ValueError from None
    if "," in text:
        raise ValueError
    return text


def validated[Options: BaseModel](kind: type[Options], values: Mapping[str, Any], owner: str) -> Options:
    try:
        return kind.model_validate(values, extra=kind.model_config.get("extra", "forbid"))
    except ValidationError as error:
        known = ", ".join(kind.model_fields) or "none"
        raise DriftBenchError(f"Bad option for {owner}: {explain(error)}. Its options: {known}.") from None
