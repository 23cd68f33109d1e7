"""Save the state of a user's code, and put it back for a while.

A second instance would have to be fitted again and hold its weights twice, and would still share what its class and
its modules keep. So the contents of dicts, lists and the like are swapped in place, and no object is copied.
"""

import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import delitem, is_not, setitem
from types import CellType, FunctionType, ModuleType
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())

State = list[tuple[Any, Any]]  # each holder, with its contents


class Snapshot:
    """All that some objects can reach through containers, and through the user's own objects, classes and modules."""

    def __init__(self, objects: Sequence[object]) -> None:
        self._state: State = []
        seen, waiting = set(), list(objects)
        while waiting:
            if id(value := waiting.pop()) not in seen:
                seen.add(id(value))
                waiting += _reached_from(value)
                if issubclass(type(value), dict | list | set | deque | CellType) or _is_users_class(value):
                    self._state.append((value, _contents(value)))

    @contextmanager
    def restored(self) -> Iterator[None]:
        current = [(holder, _contents(holder)) for holder, _ in self._state]
        try:
            _fill(self._state)
            yield
        finally:
            _fill(current)


def _is_users(module_name: object) -> bool:
    """Tell whether a module is neither Python's, nor installed, nor ours. A notebook has no file."""
    if not isinstance(module_name, str) or module_name.startswith("driftbench_"):
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return not file.startswith(_INSTALLED) if file else module_name == "__main__"


def _is_users_class(value: Any) -> bool:
    return issubclass(type(value), type) and _is_users(value.__module__)


def _reached_from(value: Any) -> list[object]:
    """List what may hold state, by types alone: asking a user's object anything could run its code."""
    kind, reached = type(value), list[object]()
    if issubclass(kind, dict):
        reached += [item for name, item in dict.items(value) if name != "__builtins__"]
    elif issubclass(kind, list | tuple | deque | CellType):
        reached += _contents(value)
    elif kind is FunctionType and _is_users(value.__module__):
        reached += [value.__globals__, value.__defaults__, value.__closure__, vars(value)]
    elif kind is ModuleType and _is_users(value.__name__):
        reached.append(vars(value))
    elif _is_users_class(value):
        reached += [*vars(value).values(), *value.__bases__]
    if _is_users_class(kind):
        reached.append(kind)
        with suppress(AttributeError):  # it has slots
            reached.append(object.__getattribute__(value, "__dict__"))
    return reached


def _contents(holder: Any) -> Any:
    if isinstance(holder, type):
        return {name: value for name, value in vars(holder).items() if not name.startswith("__")}
    if isinstance(holder, CellType):
        with suppress(ValueError):  # it is empty
            return [holder.cell_contents]
        return []
    return dict(dict.items(holder)) if isinstance(holder, dict) else list(holder)


def _fill(state: State) -> None:
    for holder, contents in state:
        if isinstance(holder, CellType):
            for value in contents:
                holder.cell_contents = value
        elif isinstance(holder, dict | type):
            present = _contents(holder)
            edits: tuple[Any, Any] = (setattr, delattr) if isinstance(holder, type) else (setitem, delitem)
            put, remove = edits
            for key in present.keys() - contents.keys():
                remove(holder, key)
            for key, value in contents.items():
                if key not in present or present[key] is not value:
                    put(holder, key, value)
        elif len(holder) != len(contents) or any(map(is_not, holder, contents, strict=True)):
            holder.clear()
            (holder.update if isinstance(holder, set) else holder.extend)(contents)
