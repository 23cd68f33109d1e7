"""Load a user's class from `module:Class` or `path/file.py:Class`."""

import importlib
import inspect
import re
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest

_folders: set[Path] = set()  # from which users' files were loaded
_modules: ContextVar[dict[Path, types.ModuleType]] = ContextVar("modules")  # that this command has run


@contextmanager
def running_files_once() -> Iterator[None]:
    """Run each user's file at most once in this block. The next block runs it anew, and so sees an edit."""
    token = _modules.set({})
    try:
        yield
    finally:
        _modules.reset(token)


def load_class(named: str, description: str) -> object:
    """Load what `module:Class` or `path/file.py:Class` names."""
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
    """Run a file as a module that is named by its path, or a second `detector.py` would be the first."""
    modules = _modules.get({})
    if path in modules:
        return modules[path]
    module = types.ModuleType(f"{path.stem}_{digest(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    modules[path] = module
    return module


def _put_on_path(folder: Path) -> None:
    """Let a file import those beside it. Those of other users' folders must not stand in for them."""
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
    """Hash the file of a user's class, so that an edit makes another run. None for our own classes."""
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
