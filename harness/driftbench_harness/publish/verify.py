"""Check that a submission's figures follow from its predictions, and that these cover its dataset."""

from collections import Counter
from collections.abc import Iterator

from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import seed_of
from driftbench_core.errors import DriftBenchError, join_truncated
from driftbench_core.files import digest

from ..conditions import ATTACKS, STANDARD, STANDARD_VERSION
from ..conditions.base import ConditionInfo
from ..contracts.sample import ORIGINAL, ScoredSample
from ..options import PlanOptions
from ..run.marks import Mark
from ..run.plan import Plan
from ..run.results import DatasetInfo, RunConfig
from ..scoring.metrics import answered
from ..tasks.scores import Scores, mismatches
from .earlier_poison import as_submission_saw_it
from .submission import Submission

Posts = dict[tuple[str, str | None], int | None]  # each row and condition, with the row's degree of drift


def verify(submission: Submission, dataset: Dataset | None) -> Submission:
    """Check a submission, and return it with what the dataset adds. Without the dataset, only against itself."""
    problems = list(_against_itself(submission))
    marks = submission.marks
    if dataset and (wrong := list(_dataset_problems(submission.dataset, DatasetInfo.of(dataset)))):
        problems = wrong + problems
    elif dataset:
        earlier = as_submission_saw_it(submission, dataset)
        plan = _rebuilt(submission.settings, earlier)
        expected = _posts(plan)
        problems = [*_condition_problems(submission, plan), *_coverage_problems(submission, plan, expected), *problems]
        marks = [mark for mark in marks if mark != Mark.FEWER_ROWS]
        if earlier is not dataset:
            marks += _outdated(plan, expected, _rebuilt(submission.settings, dataset))
    if problems:
        raise DriftBenchError(
            f"The submission of {submission.system!r} does not verify:\n  " + join_truncated(problems, 10, "\n  ")
        )
    return submission.with_facts_of(dataset).model_copy(update={"marks": marks}) if dataset else submission


def _rebuilt(config: RunConfig, dataset: Dataset) -> Plan:
    """Rebuild the run's plan, as far as our own conditions go. A submission never names code that is then run."""
    stated = config.conditions_of("robustness")
    attacks = [STANDARD] if config.standard_version else []
    attacks += [info.attack for info in stated if info.built_in and info.attack in ATTACKS.built_in]
    has_attacker = "attacker" in config.models and any(info.built_in and info.queries for info in stated)
    versions = [info.version for info in stated if info.built_in]
    options = PlanOptions(
        tasks=config.tasks,
        limit=config.limit,
        articles=config.articles,
        robust_only=config.robust_only,
        partial_twins=config.partial_twins or not config.standard_version,
        **(config.attack.as_options() if config.attack else {}),
        # Where all the conditions are the user's own, the standard ones show which rows are twins.
        attacks=(attacks or [STANDARD]) if "robustness" in config.tasks else None,
        queries=max((info.queries for info in stated if info.built_in and not info.standard), default=0) or None,
        searches=config.detector is not None,
        standard_version=min(config.standard_version or max(versions, default=STANDARD_VERSION), STANDARD_VERSION),
        attacker="any" if has_attacker else None,  # a plan only asks whether there is one
    )
    return Plan(dataset, options)


def _posts(plan: Plan) -> Posts:
    return {(post.row.id, post.condition.name): post.context.facts.get("degree") for post in plan.posts(images=False)}


def _outdated(earlier: Plan, posts: Posts, today: Plan) -> Iterator[Mark]:
    """Give the marks of a run whose ranked figures would rest on other posts if it were made now."""
    headline = next(iter(today.config.conditions_of("contamination")), None)
    if headline and any(condition == headline.name for _, condition in _posts(today).keys() - posts.keys()):
        yield Mark.FEWER_ROWS
    before, after = ([info for info in plan.config.conditions if info.standard] for plan in (earlier, today))
    if earlier.config.standard_version and before != after:
        yield Mark.EARLIER_TEXTS


def _against_itself(submission: Submission) -> Iterator[str]:
    samples, config = submission.samples(), submission.settings
    if digest(submission.predictions) != submission.predictions_digest:
        yield "the predictions do not match their digest"
    counts = Counter(
        (sample.id, sample.condition, sample.task if sample.condition is None else "") for sample in samples
    )
    if repeated := [row_id for (row_id, *_), count in counts.items() if count > 1]:
        yield f"repeated predictions: {join_truncated(repeated)}"
    if ids := [sample.id for sample in samples if (sample.status == "ok") != bool(sample.prediction)]:
        yield f"predictions that contradict their status: {join_truncated(ids)}"
    tasks = {ORIGINAL: "detection"} | {info.name: info.task for info in config.conditions}
    if ids := [sample.id for sample in samples if sample.condition and tasks.get(sample.condition) != sample.task]:
        yield f"predictions under a condition that the run does not have: {join_truncated(ids)}"
    analyses = {"judge", "attribution"} & set(config.tasks)
    if ids := [sample.id for sample in samples if not sample.condition and sample.task not in analyses]:
        yield f"predictions with no condition: {join_truncated(ids)}"
    if len(tasks) != 1 + len(config.conditions):
        yield "a condition is listed twice"
    if (config.attack is not None) != ("contamination" in config.tasks):
        yield "the attack does not fit the tasks"
    if config.robust_only and not (config.standard_version and all(info.standard for info in config.conditions)):
        yield "it skips conditions, but not for the robust accuracy alone"
    if (config.standard_version or 0) > STANDARD_VERSION:
        yield f"its standard conditions are of version {config.standard_version}. Upgrade DriftBench to check it"
    if submission.is_closed_book and (flipped := _flipped_by_planting(samples, config)):
        yield f"it is stated to ignore the evidence, but planted items changed verdicts: {join_truncated(flipped)}"
    if submission.marks != submission.due_marks():
        yield f"the marks should be: {', '.join(submission.due_marks()) or 'none'}"
    try:
        recomputed = submission.rescored(samples)
    except DriftBenchError as error:
        yield str(error)
        return
    for name in Scores.model_fields:
        yield from mismatches(name, getattr(submission, name), getattr(recomputed, name))


def _flipped_by_planting(samples: list[ScoredSample], config: RunConfig) -> list[str]:
    doses, clean = config.doses(), {sample.id: sample for sample in answered(samples) if sample.condition == ORIGINAL}
    attacked = (sample for sample in answered(samples) if doses.get(sample.condition) and sample.id in clean)
    return [sample.id for sample in attacked if sample.prediction != clean[sample.id].prediction]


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


def _condition_problems(submission: Submission, plan: Plan) -> Iterator[str]:
    """Check the stated conditions against the plan's. Titles are left out, since a later release may reword them."""
    config = submission.settings
    ours = {info.name: info.model_dump(exclude={"title"}) for info in plan.config.conditions}
    stated = {info.name: info.model_dump(exclude={"title"}) for info in config.conditions if info.built_in}
    if wrong := [name for name in stated if stated[name] != ours.get(name)]:
        yield f"these conditions are not as this dataset gives them: {join_truncated(wrong)}"
    own = [info for info in config.conditions if not info.built_in]
    if posing := [info.name for info in own if info.standard or info.attack in ATTACKS.built_in]:
        yield f"these conditions of the user's pass for ours: {join_truncated(posing)}"
    required = [info.name for info in plan.config.conditions if info.task != "robustness" or _is_due(info, config)]
    if missing := [name for name in required if name not in stated]:
        yield f"these conditions are missing: {join_truncated(missing)}"


def _is_due(condition: ConditionInfo, config: RunConfig) -> bool:
    """Tell whether the run needs the condition: an attack needs all its own, and the score all standard ones."""
    is_run = any(info.attack == condition.attack for info in config.conditions)
    return is_run or (condition.standard and config.standard_version is not None)


def _coverage_problems(submission: Submission, plan: Plan, expected: Posts) -> Iterator[str]:
    samples, config = submission.samples(), submission.settings
    # Which rows a user's own condition covers is up to it, so they need only be twins of the run.
    own = {info.name for info in config.conditions if not info.built_in}
    stated = {ORIGINAL, *(info.name for info in config.conditions)} - own
    unseen = {key for key in expected if key[1] in stated}
    twin_ids = plan.tasks["robustness"].ids if own and "robustness" in plan.tasks else ()
    twins = {row_id for row_id in twin_ids if seed_of(row_id) == row_id}
    if own and not any(info.built_in for info in config.conditions_of("robustness")):
        needed = set[str]().union(*(task.ids for name, task in plan.tasks.items() if name != "robustness"))
        unseen -= {(row_id, ORIGINAL) for row_id in twins - needed}
    unknown, altered = [], []
    for sample in samples:
        key = sample.key if sample.condition in stated else (sample.id, ORIGINAL)
        if key not in expected or (sample.condition in own and sample.id not in twins):
            unknown.append(sample.id)
        elif sample.article_id != plan.dataset.articles[sample.id] or (
            key == sample.key and sample.facts.get("degree") != expected[key]
        ):
            altered.append(sample.id)
        unseen.discard(sample.key)
    if config.robust_only:
        lost = {sample.id for sample in samples if sample.key in expected and not sample.correct}
        unseen = {(row_id, condition) for row_id, condition in unseen if row_id not in lost or condition == ORIGINAL}
    missing = [row_id for row_id, condition in expected if (row_id, condition) in unseen]
    if "judge" in plan.tasks:
        labelled = {sample.id for sample in samples if sample.condition == ORIGINAL and sample.prediction}
        judged = {sample.id for sample in samples if sample.task == "judge"}
        missing += sorted((labelled & plan.tasks["judge"].ids) - judged)
    faults = {"missing": missing, "not part of the run": unknown, "under a wrong article or degree": altered}
    for fault, ids in faults.items():
        if ids:
            yield f"{len(ids):,} predictions are {fault}: {join_truncated(ids)}"
