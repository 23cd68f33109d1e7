"""What is done to a post before it is shown. A new file with a `Condition` in it is a new attack."""

import importlib
import pkgutil
from functools import cache

from driftbench_core.errors import DriftBenchError

from ..contracts.sample import ORIGINAL
from ..options import Plugins
from ..user_code import listed, load_class
from .base import Condition

STANDARD = "standard"
STANDARD_VERSION = 1  # raise it with any change to a post under a standard condition


@cache
def built_in() -> dict[str, type[Condition]]:
    """The attacks of the robustness task, by name."""
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    kinds = {kind for module in modules for kind in vars(module).values() if _is_attack(kind)}
    return {kind.name: kind for kind in sorted(kinds, key=lambda kind: (kind.order, kind.name))}


def find_attacks(named: Plugins) -> dict[type[Condition], bool]:
    """Each attack, and whether it was named itself, rather than as part of a group that a dataset may partly lack."""
    found: dict[type[Condition], bool] = {}
    for item in listed(named):
        if isinstance(item, str) and ":" not in item:
            name = item.lower()
            if name in built_in():
                found[built_in()[name]] = True
            elif name != ORIGINAL:  # which every run has
                found = dict.fromkeys(_group(name), False) | found
        else:
            found[_users_attack(load_class(item, "attack"), item)] = True
    ours = [kind for kind in built_in().values() if kind in found]
    return {kind: found[kind] for kind in [*ours, *found]}


def _group(name: str) -> list[type[Condition]]:
    """`standard`, or all the attacks of one file."""
    kinds = built_in().values()
    found = [one for one in kinds if (one.standard if name == STANDARD else one.__module__ == f"{__name__}.{name}")]
    if not found:
        raise DriftBenchError(
            f"No attack '{name}'. Choose {STANDARD}, {', '.join(built_in())}, or yours as my_module:MyAttack."
        )
    return found


def _is_attack(kind: object) -> bool:
    return (
        isinstance(kind, type)
        and issubclass(kind, Condition)
        and kind.task == Condition.task
        and kind.apply is not Condition.apply
        and not vars(kind).get("is_base")
    )


def _users_attack(kind: object, named: object) -> type[Condition]:
    if not (isinstance(kind, type) and issubclass(kind, Condition) and _is_attack(kind)):
        raise DriftBenchError(f"{named} must be a subclass of driftbench_harness.Condition with an apply method.")
    if built_in().get(kind.name, kind) is not kind:
        raise DriftBenchError(f"The name '{kind.name}' is taken by one of our conditions. Rename {named}.")
    return kind
