"""Semantic-preservation accuracy and Fleiss' kappa, from the files that raters saved."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, StrictBool

from driftbench_core.data.rows import CONTROLLED
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import read_stored


class Review(BaseModel):
    format_version: int = 1
    sheet: str
    rater: str
    answers: dict[str, StrictBool] = Field(min_length=1)


class Agreement(NamedTuple):
    pairs: int
    accuracy: float  # the share of all answers that say the meaning is kept
    majority_accuracy: float  # the share of pairs on which more than half say so
    kappa: float | None


def fleiss_kappa(votes: Any) -> float | None:
    """Compute kappa from counts of raters, `votes[item][answer]`. None with one rater, or with no dissent."""
    votes = np.asarray(votes, dtype=float)
    raters = votes[0].sum()
    by_chance = np.square(votes.sum(axis=0) / votes.sum()).sum()
    if raters < 2 or by_chance == 1:
        return None
    observed = ((votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))).mean()
    return float((observed - by_chance) / (1 - by_chance))


def agreement(paths: Sequence[Path]) -> dict[str, Agreement]:
    """Score the raters' files by category, for the real variants together, and for all."""
    reviews = [read_stored(path, Review) for path in paths]
    raters: dict[str, Path] = {}
    for path, review in zip(paths, reviews, strict=True):
        if (review.sheet, review.answers.keys()) != (reviews[0].sheet, reviews[0].answers.keys()):
            raise DriftBenchError(f"{path} and {paths[0]} answer different pages, or not the same pairs.")
        if (name := review.rater.strip().casefold()) in raters:
            raise DriftBenchError(
                f"{path} and {raters[name]} are both by {review.rater}. Give one file for each rater."
            )
        raters[name] = path
    by_group = {}
    for group, prefix in {**{name: name for name in CONTROLLED}, "real variants": "R_", "all": ""}.items():
        ids = [row_id for row_id in reviews[0].answers if row_id.startswith(prefix)]
        if ids:
            kept = np.array([sum(1 for review in reviews if review.answers[row_id]) for row_id in ids])
            shares = kept / len(reviews)
            kappa = fleiss_kappa(np.stack([kept, len(reviews) - kept], axis=1))
            by_majority = int(np.count_nonzero(shares > 0.5)) / len(ids)
            by_group[group] = Agreement(len(ids), float(shares.mean()), by_majority, kappa)
    return by_group
