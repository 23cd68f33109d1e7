"""Check that a submission's figures follow from its predictions, and that these cover its dataset."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from driftbench_core.dataset import Dataset
from driftbench_core.errors import DriftBenchError, some
from driftbench_core.files import digest

from ..plan import Plan
from ..runs import DatasetInfo
from ..scoring import Scores, score
from .submission import Submission


def verify(submission: Submission, dataset: Dataset | None) -> None:
    """Without the dataset, only that the file agrees with itself."""
    problems = [*(_against_dataset(submission, dataset) if dataset else ()), *_against_itself(submission)]
    if problems:
        raise DriftBenchError(
            f"The submission of {submission.system!r} does not verify:\n  " + some(problems, 10, "\n  ")
        )


def _against_itself(submission: Submission) -> Iterator[str]:
    outcomes = submission.outcomes()
    if digest(submission.predictions) != submission.predictions_digest:
        yield "the predictions do not match their digest"
    if repeated := [key[0] for key, count in Counter((o.id, o.task, o.dose) for o in outcomes).items() if count > 1]:
        yield f"repeated predictions: {some(repeated)}"
    if odd := [outcome.id for outcome in outcomes if (outcome.status == "ok") != bool(outcome.prediction)]:
        yield f"predictions that contradict their status: {some(odd)}"
    if (submission.settings.attack is not None) != ("contamination" in submission.settings.tasks):
        yield "the attack does not fit the tasks"
    if submission.marks != submission.due_marks():
        yield f"the marks should be {submission.due_marks()}"
    try:
        recomputed = score(outcomes, submission.settings.tasks, submission.settings.attack)
    except KeyError as error:
        yield f"the predictions cannot be scored: {error} is missing or unknown"
        return
    for name in Scores.model_fields:
        yield from _differences(name, getattr(submission, name), getattr(recomputed, name))


def _differences(path: str, stated: Any, found: Any) -> Iterator[str]:
    if isinstance(stated, tuple) and isinstance(found, tuple):
        stated, found = dict(enumerate(stated)), dict(enumerate(found))
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in stated | found:
            yield from _differences(f"{path}.{key}", stated.get(key), found.get(key))
    elif not (math.isclose(stated, found, abs_tol=1e-9) if type(stated) is type(found) is float else stated == found):
        yield f"{path} is stated as {stated}, but the predictions give {found}"


def _against_dataset(submission: Submission, dataset: Dataset) -> Iterator[str]:
    stated, actual = submission.dataset, DatasetInfo.of(dataset)
    if stated.fingerprint != actual.fingerprint:
        yield (
            f"it is for another dataset: {stated.name} ({stated.fingerprint[:12]}), "
            f"not {actual.name} ({actual.fingerprint[:12]})"
        )
        return
    yield from _differences("dataset", *(info.model_dump(exclude={"location", "name"}) for info in (stated, actual)))
    settings = submission.settings
    expected = Plan(dataset, settings.tasks, settings.limit, settings.attack).blank_outcomes()
    shown = {(blank.id, blank.task, blank.dose): blank for blank in expected.values()}
    unknown, altered = [], []
    for outcome in submission.outcomes():
        is_post = outcome.task in ("detection", "contamination")
        blank = shown.pop((outcome.id, outcome.task, outcome.dose), None) if is_post else expected.get((outcome.id, 0))
        if blank is None:
            unknown.append(outcome.id)
        elif outcome.article_id != blank.article_id or (is_post and outcome.degree != blank.degree):
            altered.append(outcome.id)
    missing = [blank.id for blank in shown.values()]
    for fault, ids in {
        "missing": missing,
        "not part of the run": unknown,
        "under a wrong article or degree": altered,
    }.items():
        if ids:
            yield f"{len(ids):,} predictions are {fault}: {some(ids)}"
