"""Load a user's class from `module:Class` or `path/file.py:Class`."""

import importlib
import inspect
import re
import sys
import types
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest

_folders: set[Path] = set()  # from which users' files were loaded


def load_class(named: str | type, description: str) -> object:
    """`named` is a class itself, `module:Class` or `path/file.py:Class`."""
    if not isinstance(named, str):
        return named
    module, _, attribute = named.rpartition(":")
    # An installed command does not look in the working directory, where users keep their file.
    path = Path(module if module.endswith(".py") else f"{module}.py").expanduser().resolve()
    try:
        _put_on_path(path.parent)
        loaded = _run(path) if module.endswith(".py") or path.is_file() else importlib.import_module(module)
        return getattr(loaded, attribute)
    except (Exception, SystemExit) as error:
        raise DriftBenchError(f"Cannot load the {description} {named}: {type(error).__name__}: {error}") from error


def _run(path: Path) -> types.ModuleType:
    """Python knows modules by name, so a second `detector.py` would be the first. This one is known by its path."""
    module = types.ModuleType(f"{path.stem}_{digest(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _put_on_path(folder: Path) -> None:
    """For the files beside it, which it may import. Those of other users' folders must not stand in for them."""
    others = _folders - {folder}
    for name in {entry.stem for entry in folder.iterdir()} & sys.modules.keys():
        source = Path(getattr(sys.modules[name], "__file__", None) or "")
        if source.parent in others or (source.stem == "__init__" and source.parent.parent in others):
            for stale in [known for known in sys.modules if known.partition(".")[0] == name]:
                del sys.modules[stale]
    kept = [entry for entry in sys.path if Path(entry) not in others]
    sys.path[:] = dict.fromkeys([*kept, str(folder), *map(str, others)])
    _folders.add(folder)
    importlib.invalidate_caches()


def source_digest(kind: type) -> str | None:
    """None for our own classes. For a user's, an edit to its file gives another digest, and so another run."""
    if kind.__module__.startswith(f"{__package__}."):
        return None
    # In a notebook the module has no source, but the methods do.
    methods = [item for item in vars(kind).values() if inspect.isfunction(item)]
    for parts in ([inspect.getmodule(kind)], methods):
        with suppress(OSError, TypeError):
            return digest([inspect.getsource(part) for part in parts])  # type: ignore[arg-type]
    return digest(kind.__qualname__)


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", class_name).strip("_").lower()


def listed(named: "str | type | Sequence[str | type]") -> list[str | type]:
    """The items of a flag such as `a,b,my_module:Mine`, or of its Python form."""
    items = named.split(",") if isinstance(named, str) else [named] if isinstance(named, type) else named
    return [item for item in (one.strip() if isinstance(one, str) else one for one in items) if item]
