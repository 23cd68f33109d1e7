"""Tell apart runs that have one name."""

from collections import defaultdict
from collections.abc import Sequence

from ..run.results import Run


def distinct_names(runs: Sequence[Run]) -> list[str]:
    """A shared name gains the settings in which its runs differ, or else a number."""
    names = [run.system for run in runs]
    for places in _repeated(names):
        settings = [_settings(runs[place]) for place in places]
        differing = [key for key in settings[0] if len({str(one[key]) for one in settings}) > 1]
        for place, own in zip(places, settings, strict=True):
            if details := ", ".join(f"{key} {own[key]}" for key in differing if own[key]):
                names[place] += f" ({details})"
    for places in _repeated(names):
        for number, place in enumerate(places, 1):
            names[place] += f" #{number}"
    return names


def _repeated(names: list[str]) -> list[list[int]]:
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name].append(place)
    return [found for found in places.values() if len(found) > 1]


def _settings(run: Run) -> dict[str, object]:
    config, attack = run.settings, run.settings.attack
    return {
        "tasks": "+".join(config.tasks),
        "limit": config.limit,
        "articles": config.articles,
        "dose": attack and "+".join(map(str, attack.doses)),
        "position": attack and attack.position,
        "channel": attack and attack.channel,
        "queries": max((one.queries for one in config.conditions), default=0),
    }
