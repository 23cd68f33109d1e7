"""What is done to a post before it is shown. A new file with a `Condition` in it is a new attack."""

from driftbench_core.errors import DriftBenchError

from ..contracts.sample import ORIGINAL
from ..options import Plugins
from ..options.values import items
from ..plugins import PluginLoader
from .base import Condition

STANDARD = "standard"
STANDARD_VERSION = 2  # raise it with any change to a post under a standard condition


def _is_attack(kind: type[Condition]) -> bool:
    return kind.task == Condition.task and not vars(kind).get("is_base")


ATTACKS = PluginLoader("attack", __name__, Condition, ("apply",), groups=(STANDARD,), accepts=_is_attack)


def standard_attacks(version: int, *, searches: bool) -> list[type[Condition]]:
    """List the attacks of that version of the robust accuracy. Without `searches`, those that ask no detector."""
    kinds = (kind for kind in ATTACKS.built_in.values() if kind.standard_since and kind.standard_since <= version)
    return [kind for kind in kinds if searches or not kind().queries]


def find_attacks(named: Plugins, standard: list[type[Condition]]) -> dict[type[Condition], bool]:
    """Find each attack, and whether it was named itself, rather than in a group that a dataset may partly lack."""
    is_named: dict[type[Condition], bool] = {}
    for item in items(named):
        name = str(item).lower()
        if group := standard if name == STANDARD else _in_file(name):
            is_named = dict.fromkeys(group, False) | is_named
        elif name != ORIGINAL:  # which every run has
            kind = ATTACKS.find(item)
            if ATTACKS.built_in.get(kind.name, kind) is not kind:
                raise DriftBenchError(f"The name '{kind.name}' is taken by one of our conditions. Rename {item}.")
            is_named[kind] = True
    ours = [kind for kind in ATTACKS.built_in.values() if kind in is_named]
    return {kind: is_named[kind] for kind in [*ours, *is_named]}


def _in_file(name: str) -> list[type[Condition]]:
    """List the attacks of a file that is not named after one of them."""
    return [] if name in ATTACKS.built_in else list(ATTACKS.in_file(name).values())
