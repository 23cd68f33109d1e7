"""Read a study's TOML file: the options for all, and the models, detectors and defences to cross."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from driftbench_core.errors import DriftBenchError
from driftbench_core.inputs.records import read_toml

from ..options import DetectorOptions, EvalOptions, ModelOptions, Option, options_of, values
from ..run.arguments import read_values

FORMAT_VERSION = 2

Values = dict[str, Any]  # by the name of the option


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


_LISTS = ("models", "detectors", "defences")
_OWN_KEYS = {"format_version": Option(values.positive), **dict.fromkeys(_LISTS, Option(_as_list))}
_ONLY_IN_LISTS = ("model", "name", "defence", *options_of(DetectorOptions))
_TABLE_KEYS = {
    "model": options_of(ModelOptions) | {"api_key_env": Option(values.text)},
    "detector": options_of(DetectorOptions),
    "defence": {"defence": options_of(EvalOptions)["defence"]},
}


@dataclass(frozen=True)
class StudyFile:
    options: EvalOptions  # for all systems
    models: list[Values]
    detectors: list[Values]
    defences: list[Values]

    @classmethod
    def read(cls, path: Path, overrides: Values) -> Self:
        stated = read_toml(path)
        if isinstance(version := stated.get("format_version"), int) and version > FORMAT_VERSION:
            raise DriftBenchError(f"{path} has format version {version}. Upgrade DriftBench to read it.")
        defaults: Values = {"models": [], "detectors": [{}], "defences": [{}]}
        keys = defaults | _read_keys(stated, str(path), path.parent) | _read_keys(overrides, "the study", None)
        keys.pop("format_version", None)
        lists = {name: keys.pop(name) for name in _LISTS}
        if not (lists["detectors"] and lists["defences"]):
            raise DriftBenchError("A study's detectors and defences cannot be empty. Leave the key out instead.")
        return cls(EvalOptions(**keys), **lists)


def _read_keys(given: Values, owner: str, folder: Path | None) -> Values:
    shared = {name: option for name, option in options_of(EvalOptions).items() if name not in _ONLY_IN_LISTS}
    keys = read_values(given, _OWN_KEYS | shared, owner)
    for main_key, known in _TABLE_KEYS.items():
        entries = keys.get(f"{main_key}s", [])
        for index, entry in enumerate(entries):
            place = f"{main_key}s.{index}."
            table = read_values(entry if isinstance(entry, dict) else {main_key: entry}, known, owner, place)
            if main_key not in table:
                raise DriftBenchError(f"Bad option for {owner}: {place}{main_key}: missing.")
            entries[index] = _located(table, folder)
    return _located(keys, folder)


def _located(table: Values, folder: Path | None) -> Values:
    """Put `folder` before each dataset, folder of prompts and user's file that lies in it."""
    if folder is None:
        return table

    def code(name: str) -> str:
        module, _, class_name = name.strip().rpartition(":")
        file = folder / f"{module.removesuffix('.py')}.py"
        return f"{file}:{class_name}" if module and file.is_file() else name

    located = dict(table)
    for key, value in table.items():
        if key in ("dataset", "train_dataset", "prompts") and value and (folder / value).exists():
            located[key] = folder / value
        elif key in ("attacks", "defence"):
            located[key] = list(map(code, value))
        elif key == "detector":
            located[key] = code(value)
    return located
