"""What is done to a post before a detector sees it. A new file with a `Defence` in it is a new defence."""

from ..options import Plugins
from ..options.values import items
from ..plugins import PluginLoader
from .base import Defence

STANDARD = ("corroboration",)
_GROUPS = {"standard": STANDARD, "none": ()}

DEFENCES = PluginLoader("defence", __name__, Defence, ("keep", "apply"), groups=("standard",))


def find_defences(named: Plugins) -> list[type[Defence]]:
    """Find the defences, in the order in which they are named."""
    return [DEFENCES.find(name) for item in items(named) for name in _GROUPS.get(str(item).lower(), [item])]
