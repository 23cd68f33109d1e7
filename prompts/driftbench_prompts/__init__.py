"""Every prompt, as a Jinja template, and their one loader."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from driftbench_core.errors import DriftBenchError
from driftbench_core.inputs.records import read_text
from driftbench_core.text import single_line

# Chat servers turn these into control tokens wherever they stand.
_CONTROL_TOKEN = re.compile(r"<(?=\||/?(?:image|s|(?:start|end)_of_\w+)>)")


def _as_text(value: Any) -> Any:
    """Escape a value that a template prints, so that it can neither start a line nor end the turn."""
    return _escaped(value) if isinstance(value, str) else value


@lru_cache(maxsize=4096)  # the posts of an article share most of their texts
def _escaped(text: str) -> str:
    return _CONTROL_TOKEN.sub("< ", single_line(text))


@lru_cache(maxsize=4096)
def _quoted(value: str) -> str:
    """Quote a text as a JSON string, which its content cannot close."""
    return json.dumps(single_line(value), ensure_ascii=False)


class _Environment(jinja2.Environment):
    def make_globals(self, d: Any) -> dict[str, Any]:
        """Give a plain dict. Jinja copies it for each prompt, which is slow from its own ChainMap."""
        return dict(super().make_globals(d))


class Prompts:
    """The packaged templates, any of which a file of the same name in `folder` replaces."""

    def __init__(self, folder: str | Path | None = None) -> None:
        packaged = (file for file in files(__name__).iterdir() if file.name.endswith(".jinja"))
        self._sources = {file.name.removesuffix(".jinja"): file.read_text("utf-8") for file in packaged}
        overrides = {} if folder is None else self._overrides(Path(folder))
        self.changed = [name for name, source in overrides.items() if source != self._sources[name]]
        self._sources |= overrides
        self._used: set[str] = set()
        self._environment = _Environment(
            loader=jinja2.FunctionLoader(self._source),
            undefined=jinja2.StrictUndefined,
            finalize=_as_text,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters["quoted"] = _quoted
        self._template = cache(self._environment.get_template)

    def render(self, name: str, /, **values: Any) -> str:
        try:
            return self._template(name).render(values).strip()
        except jinja2.TemplateError as error:
            given = ", ".join(values)
            raise DriftBenchError(f"Cannot render {name}.jinja: {error}. It is given: {given}.") from None

    def hashes(self, names: Iterable[str] | None = None) -> dict[str, str]:
        """Hash these templates, by default those that were used."""
        chosen = sorted(self._used if names is None else names)
        return {name: hashlib.sha256(self._sources[name].encode()).hexdigest() for name in chosen}

    def _source(self, name: str) -> str | None:
        if name in self._sources:
            self._used.add(name)
        return self._sources.get(name)

    def _overrides(self, folder: Path) -> dict[str, str]:
        sources = {path.stem: read_text(path) for path in folder.glob("*.jinja")}
        if not sources or sources.keys() - self._sources.keys():
            # A misnamed file would otherwise be passed over, and the default prompt measured in its place.
            names = ", ".join(f"{name}.jinja" for name in sorted(self._sources))
            raise DriftBenchError(f"{folder} must be a folder whose templates are among these: {names}.")
        return sources
