"""Compute every figure of a run from its samples. No model and no dataset is needed."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from ..contracts.sample import ORIGINAL, ScoredSample
from ..scoring.intervals import mean
from ..scoring.metrics import Bin, SampleIndex, answered, tally
from . import TASKS
from .base import Measure, PlanConfig
from .contamination import drift_parts
from .robust_accuracy import ROBUST_ACCURACY


class Scores(BaseModel):
    """A run's figures, by task, group and metric. Figures are fractions; intervals are 95%."""

    complete: bool
    drift_score: float | None
    drift_score_interval: tuple[float, float] | None
    results: dict[str, dict[str, dict[str, float]]]
    intervals: dict[str, dict[str, dict[str, tuple[float, float]]]]
    counts: dict[str, dict[str, dict[str, int]]]
    totals: dict[str, int]  # over all samples
    reliability: dict[str, list[Bin]] = {}  # of the probabilities, on "original" and on "attacked" posts
    # The lowest and the highest value of each figure that depends on posts with no answer.
    bounds: dict[str, dict[str, dict[str, tuple[float, float]]]] = {}
    drift_score_bounds: tuple[float, float] | None = None


def score(samples: Sequence[ScoredSample], config: PlanConfig) -> Scores:
    """Compute every figure. Posts with no answer count against the system, and widen the intervals."""
    scores = _scores(SampleIndex(samples), samples, config)
    if scores.complete:
        return scores
    best = _scores(SampleIndex(samples, at_best=True), samples, config)
    for task, by_group in best.results.items():
        for name, figures in by_group.items():
            values, intervals = scores.results[task][name], scores.intervals[task][name]
            for metric in figures:
                if metric in values and values[metric] != figures[metric]:
                    bounds = scores.bounds.setdefault(task, {}).setdefault(name, {})
                    bounds[metric] = _range(values[metric], figures[metric])
                    intervals[metric] = _range(*intervals[metric], *best.intervals[task][name][metric])
    if scores.drift_score_interval and best.drift_score_interval and scores.drift_score != best.drift_score:
        scores.drift_score_bounds = _range(scores.drift_score or 0, best.drift_score or 0)
        scores.drift_score_interval = _range(*scores.drift_score_interval, *best.drift_score_interval)
    return scores


def _range(*values: float) -> tuple[float, float]:
    return min(values), max(values)


def _scores(index: SampleIndex, samples: Sequence[ScoredSample], config: PlanConfig) -> Scores:
    totals = tally(samples)
    scores = Scores(
        complete=not totals["failed"],
        drift_score=None,
        drift_score_interval=None,
        results={},
        intervals={},
        counts={},
        totals=totals,
    )
    for task in config.tasks:
        scores.results[task], scores.intervals[task], scores.counts[task] = {}, {}, {}
        for name, group in TASKS[task].score(index, config).items():
            scores.results[task][name] = {metric: figure.value for metric, figure in group.figures.items()}
            scores.intervals[task][name] = {metric: figure[1:] for metric, figure in group.figures.items()}
            scores.counts[task][name] = group.counts
    for name, is_original in [("original", True), ("attacked", False)]:
        verdicts = [
            sample for sample in answered(samples) if sample.condition and (sample.condition == ORIGINAL) == is_original
        ]
        # Where conditions were skipped, the attacked posts are only those that the detector had got right so far.
        if (is_original or not config.robust_only) and (bins := index.reliability(verdicts)):
            scores.reliability[name] = bins
    if parts := drift_parts(index, config):
        figure = mean([index.accuracy(part) for part in parts]).share()
        scores.drift_score, scores.drift_score_interval = figure.value, figure[1:]
    return scores


def measures(index: SampleIndex, config: PlanConfig) -> list[Measure]:
    """List all that a run can be compared on. Headlines come first, robust accuracy foremost."""
    listed = (measure for task in TASKS.values() for measure in task.measures(index, config))
    available = [measure for measure in listed if measure.parts and all(measure.parts)]
    return sorted(available, key=lambda measure: (not measure.is_headline, measure.name != ROBUST_ACCURACY))


def mismatches(path: str, stated: Any, actual: Any) -> Iterator[str]:
    """Describe each stated figure that differs from the computed one, beyond rounding."""
    if isinstance(stated, tuple | list) and isinstance(actual, tuple | list):
        stated, actual = dict(enumerate(stated)), dict(enumerate(actual))
    if isinstance(stated, dict) and isinstance(actual, dict):
        for key in stated | actual:
            yield from mismatches(f"{path}.{key}", stated.get(key), actual.get(key))
    elif not (
        math.isclose(stated, actual, abs_tol=1e-9) if type(stated) is type(actual) is float else stated == actual
    ):
        yield f"{path} is stated as {stated}, but the predictions give {actual}"
