"""Find a detector, a defence or an attack: ours by its name, or a user's as `module:Class`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from driftbench_core.errors import DriftBenchError

from .user_code import load_class


@dataclass
class PluginLoader[Plugin]:
    """Finds the subclasses of `base`. Ours are those in the files of `package`."""

    noun: str
    package: str
    base: type[Plugin]
    methods: tuple[str, ...]  # a plug-in overrides at least one
    groups: tuple[str, ...] = ()  # names that stand for several, for messages
    name_of: Callable[[type[Plugin]], str] = attrgetter("name")
    accepts: Callable[[type[Plugin]], bool] = lambda _: True

    def find(self, named: str | type) -> type[Plugin]:
        if isinstance(named, str) and ":" not in named:
            # Its own file is tried first, which spares importing all the others.
            if kind := self.in_file(named.lower()).get(named.lower()) or self.built_in.get(named.lower()):
                return kind
            choices, yours = ", ".join([*self.groups, *self.built_in]), f"my_module:My{self.noun.title()}"
            raise DriftBenchError(f"No {self.noun} '{named}'. Choose {choices}, or yours as {yours}.")
        if kind := self._as_plugin(load_class(named, self.noun) if isinstance(named, str) else named):
            return kind
        raise DriftBenchError(
            f"{named} must be a subclass of driftbench_harness.{self.base.__name__} with its own "
            f"{' or '.join(self.methods)} method."
        )

    @cached_property
    def built_in(self) -> dict[str, type[Plugin]]:
        """List ours by name, sorted by their `order` if they have one."""
        kinds = {name: kind for file in self._files for name, kind in self.in_file(file).items()}
        return dict(sorted(kinds.items(), key=lambda item: (getattr(item[1], "order", 0), item[0])))

    def in_file(self, file: str) -> dict[str, type[Plugin]]:
        """List those that one of our files defines, by name."""
        if file not in self._files:
            return {}
        module = importlib.import_module(f"{self.package}.{file}")
        kinds = filter(None, map(self._as_plugin, vars(module).values()))
        return {self.name_of(kind): kind for kind in kinds if kind.__module__ == module.__name__}

    @cached_property
    def _files(self) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(importlib.import_module(self.package).__path__)]

    def _as_plugin(self, value: object) -> type[Plugin] | None:
        if not (isinstance(value, type) and issubclass(value, self.base) and self.accepts(value)):
            return None
        return value if any(getattr(value, name) is not getattr(self.base, name) for name in self.methods) else None
