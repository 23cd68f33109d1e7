"""What is done to a post before a detector sees it. Defences are ours, by name, or `module:Class`."""

from driftbench_core.errors import DriftBenchError

from ..options import Plugins
from ..user_code import listed, load_class
from .base import Defence

BUILT_IN = ("instructions", "duplicates", "outliers", "contradictions")
STANDARD = ("instructions", "duplicates", "outliers")


def find_defences(named: Plugins) -> list[type[Defence]]:
    """In the order in which they are named."""
    found = []
    for item in listed(named):
        if not isinstance(item, str) or ":" in item:
            found.append(_checked(item))
        elif item.lower() in (*BUILT_IN, "standard"):
            names = STANDARD if item.lower() == "standard" else [item.lower()]
            found += [_checked(f"{__name__}.{name}:{name.capitalize()}") for name in names]
        elif item.lower() != "none":
            choices = ", ".join(("standard", *BUILT_IN))
            raise DriftBenchError(f"No defence '{item}'. Choose {choices}, or yours as my_module:MyDefence.")
    return found


def _checked(named: str | type) -> type[Defence]:
    kind = load_class(named, "defence")
    if (
        isinstance(kind, type)
        and issubclass(kind, Defence)
        and (kind.keep, kind.apply) != (Defence.keep, Defence.apply)
    ):
        return kind
    raise DriftBenchError(f"{named} must be a subclass of driftbench_harness.Defence with a keep method.")
