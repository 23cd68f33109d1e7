"""Tell apart runs that have one name."""

from collections import defaultdict
from collections.abc import Sequence

from ..run.results import Run


def distinct_names(runs: Sequence[Run]) -> list[str]:
    """Name each run. A shared name gains the settings in which its runs differ, or else a number."""
    names = [run.system for run in runs]
    for indices in _repeated(names):
        settings = [_settings(runs[index]) for index in indices]
        differing = [key for key in settings[0] if len({str(values[key]) for values in settings}) > 1]
        for index, values in zip(indices, settings, strict=True):
            if details := ", ".join(f"{key} {values[key]}" for key in differing if values[key]):
                names[index] += f" ({details})"
    for indices in _repeated(names):
        for number, index in enumerate(indices, 1):
            names[index] += f" #{number}"
    return names


def _repeated(names: list[str]) -> list[list[int]]:
    indices = defaultdict(list)
    for index, name in enumerate(names):
        indices[name].append(index)
    return [namesakes for namesakes in indices.values() if len(namesakes) > 1]


def _settings(run: Run) -> dict[str, object]:
    config, attack = run.settings, run.settings.attack
    return {
        "tasks": "+".join(config.tasks),
        "limit": config.limit,
        "articles": config.articles,
        "dose": attack and "+".join(map(str, attack.doses)),
        "position": attack and attack.position,
        "channel": attack and attack.channel,
        "queries": max((condition.queries for condition in config.conditions), default=0),
    }
