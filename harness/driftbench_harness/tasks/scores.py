"""From outcomes to every figure of a run. No model and no dataset is needed."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from driftbench_core.data.rows import SETTINGS

from ..contracts.post import Attack
from ..contracts.sample import Outcome
from ..scoring.intervals import mean
from ..scoring.metrics import OutcomeIndex, answered, tally
from . import TASKS


class Scores(BaseModel):
    """Each mapping is by task, then slice, then metric. Figures are fractions; intervals are 95%."""

    complete: bool
    drift_score: float | None
    drift_score_interval: tuple[float, float] | None
    results: dict[str, dict[str, dict[str, float]]]
    intervals: dict[str, dict[str, dict[str, tuple[float, float]]]]
    counts: dict[str, dict[str, dict[str, int]]]
    totals: dict[str, int]  # over all samples


def score(outcomes: Sequence[Outcome], tasks: Sequence[str], attack: Attack | None) -> Scores:
    index = OutcomeIndex(outcomes)
    totals = tally(outcomes)
    scores = Scores(
        complete=not totals["failed"],
        drift_score=None,
        drift_score_interval=None,
        results={},
        intervals={},
        counts={},
        totals=totals,
    )
    for task in tasks:
        slices = TASKS[task](attack or Attack()).score(index).items()
        scores.results[task] = {name: {key: f.value for key, f in one.figures.items()} for name, one in slices}
        scores.intervals[task] = {name: {key: f[1:] for key, f in one.figures.items()} for name, one in slices}
        scores.counts[task] = {name: one.counts for name, one in slices}
    if parts := drift_parts(index, attack):
        figure = mean([index.accuracy(part) for part in parts]).share()
        scores.drift_score, scores.drift_score_interval = figure.value, figure[1:]
    return scores


def mismatches(path: str, stated: Any, found: Any) -> Iterator[str]:
    """Where stated figures are not the ones found, beyond rounding."""
    if isinstance(stated, tuple) and isinstance(found, tuple):
        stated, found = dict(enumerate(stated)), dict(enumerate(found))
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in stated | found:
            yield from mismatches(f"{path}.{key}", stated.get(key), found.get(key))
    elif not (math.isclose(stated, found, abs_tol=1e-9) if type(stated) is type(found) is float else stated == found):
        yield f"{path} is stated as {stated}, but the predictions give {found}"


def drift_parts(index: OutcomeIndex, attack: Attack | None) -> list[list[Outcome]]:
    """The four sets of verdicts whose mean accuracy is the drift score; none unless all four are there."""
    parts = [("detection", name, 0) for name in ("DI_OT", "OI_DT", "DI_DT")]
    parts.append(("contamination", "DI_OT", attack.headline_dose if attack else 0))
    halves = [
        [answered(index.outcomes(task, [category], dose)) for category in SETTINGS[name]] for task, name, dose in parts
    ]
    return [real + fake for real, fake in halves] if all(map(all, halves)) else []
