"""Check that a submission's figures follow from its predictions, and that these cover its dataset."""

from collections import Counter
from collections.abc import Iterator

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError, some
from driftbench_core.files import digest

from ..contracts.sample import Outcome
from ..run.plan import Plan
from ..run.results import FEWER_ROWS, DatasetInfo
from ..tasks.scores import Scores, mismatches
from .submission import Submission

Posts = dict[tuple[str, int], Outcome]


def verify(submission: Submission, dataset: Dataset | None) -> Submission:
    """Without the dataset, only that the file agrees with itself. Returns it with what the dataset adds to it."""
    problems = list(_against_itself(submission))
    marks = submission.marks
    if dataset and (wrong := list(_dataset_problems(submission.dataset, DatasetInfo.of(dataset)))):
        problems = wrong + problems
    elif dataset:
        plan = Plan(dataset, submission.settings.tasks, submission.settings.limit, submission.settings.attack)
        today = plan.blank_outcomes()
        poison = _poison_used(submission, dataset)
        expected = today if poison is None else plan.blank_outcomes(poison)
        problems = [*_coverage_problems(submission, expected), *problems]
        marks = [mark for mark in marks if mark != FEWER_ROWS]
        if any(dose == plan.attack.headline_dose for _, dose in today.keys() - expected.keys()):
            marks.append(FEWER_ROWS)
    if problems:
        raise DriftBenchError(
            f"The submission of {submission.system!r} does not verify:\n  " + some(problems, 10, "\n  ")
        )
    return submission.with_warnings_of(dataset).model_copy(update={"marks": marks}) if dataset else submission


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
        recomputed = submission.rescored(outcomes)
    except DriftBenchError as error:
        yield str(error)
        return
    for name in Scores.model_fields:
        yield from mismatches(name, getattr(submission, name), getattr(recomputed, name))


def _dataset_problems(stated: DatasetInfo, actual: DatasetInfo) -> Iterator[str]:
    if not actual.holds(stated.fingerprint):
        yield (
            f"it is for another dataset: {stated.name} ({stated.fingerprint[:12]}), "
            f"not {actual.name} ({actual.fingerprint[:12]})"
        )
        return
    for name, value in stated.model_dump(exclude={"location", "name", "fingerprint", "extends"}).items():
        if value not in (None, getattr(actual, name)):
            yield f"dataset.{name} is stated as {value}, but is {getattr(actual, name)}"


def _poison_used(submission: Submission, dataset: Dataset) -> dict[str, int] | None:
    """How many planted texts of each row the run could use. None if that is all that the dataset has now."""
    attack, fingerprint = submission.settings.attack, submission.dataset.fingerprint
    if not attack:
        return None
    is_current = fingerprint == dataset.manifest.fingerprint
    needed_highest = FEWER_ROWS in submission.marks and max(attack.doses) > attack.headline_dose  # as in version 1
    if is_current and not needed_highest:
        return None
    counts = {row_id: len(texts) for row_id, texts in dataset.column("poison").items()}
    if not is_current and (recorded := dataset.manifest.poison_before.get(fingerprint)):
        counts = {row_id: recorded.of(row_id) for row_id in counts}
    elif not is_current:
        # With no record, provenance tells which rows got their first text together: a run covers all of those or
        # none. It cannot tell which had the texts for a higher dose, but a run that lacks rows is never ranked.
        batches = {
            row_id: row_id if needed_highest else made_by["poison"]
            for row_id, made_by in dataset.column("provenance").items()
        }
        doses: Counter[str | None] = Counter()
        for outcome in submission.outcomes():
            doses[batches.get(outcome.id)] = max(doses[batches.get(outcome.id)], outcome.dose)
        counts = {row_id: min(count, doses[batches[row_id]]) for row_id, count in counts.items()}
    if needed_highest:
        counts = {row_id: count if count >= max(attack.doses) else 0 for row_id, count in counts.items()}
    return counts


def _coverage_problems(submission: Submission, expected: Posts) -> Iterator[str]:
    shown = {(blank.id, blank.task, blank.dose): blank for blank in expected.values()}
    unknown, altered = [], []
    for outcome in submission.outcomes():
        is_post = outcome.is_verdict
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
