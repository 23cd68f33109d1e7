"""Errors that a user can act on. The command line prints them without a traceback."""

import re
from collections.abc import Iterable
from importlib.util import find_spec
from json import JSONDecodeError

from pydantic import ValidationError

_UNION_MEMBER = re.compile(r"str|int|float|bool|constrained-\w+|.*\[.*\]")  # pydantic names each type that it tried
_FAULTS = {
    "missing": "missing",
    "extra_forbidden": "no such name",
    "string_type": "must be text",
    "string_pattern_mismatch": "has characters that are not allowed",
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "must be a whole number"),
    **dict.fromkeys(["float_type", "float_parsing"], "must be a number"),
    **dict.fromkeys(["bool_type", "bool_parsing"], "must be true or false"),
    **dict.fromkeys(["list_type", "tuple_type"], "must be a list"),
    **dict.fromkeys(["dict_type", "model_type", "model_attributes_type"], "must be a table of names and values"),
}


class DriftBenchError(Exception):
    """Stops the command. The message names the cause and, where there is one, the remedy."""


def require(extra: str, *modules: str) -> None:
    """Stop with the install command unless the modules of an optional extra are there."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise DriftBenchError(
            f"This needs {' and '.join(missing)}. In the DriftBench checkout, run: pip install '.[{extra}]'"
        )


def join_truncated(items: Iterable[object], limit: int = 10, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    more = [f"and {len(texts) - limit:,} more"] if len(texts) > limit else []
    return separator.join(texts[:limit] + more)


def explain(error: Exception) -> str:
    """A library's error in plain words. Pydantic's input values are left out, since they may be secret or huge."""
    match error:
        case ValidationError():
            faults: dict[str, dict[str, None]] = {}
            for item in error.errors():
                place = ".".join(str(part) for part in item["loc"] if not _UNION_MEMBER.fullmatch(str(part)))
                faults.setdefault(place, {})[_fault(item["type"], item["msg"])] = None
            texts = (": ".join(filter(None, [place, ", or ".join(messages)])) for place, messages in faults.items())
            return join_truncated(texts, 3, "; ")
        case OSError(strerror=str(cause), filename=name):
            return f"{name}: {cause}" if name else cause
        case JSONDecodeError():
            return f"it is not valid JSON at line {error.lineno}, column {error.colno}"
        case UnicodeError():
            return "it is not UTF-8 text"
        case RecursionError():
            return "it is nested too deeply"
        case KeyError():
            return f"{error.args[0]} is missing"
        case TypeError() | AttributeError() | IndexError():
            return "its content has another shape"
    return str(error)


def _fault(kind: str, message: str) -> str:
    if kind in _FAULTS:
        return _FAULTS[kind]
    if kind == "value_error":
        return message.removeprefix("Value error, ")
    return re.sub(r"^\w+ should(.*?)( after validation.*)?$", r"must\1", message)
