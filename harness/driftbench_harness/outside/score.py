"""Turn another system's predictions into the same run folder that `eval` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError, join_truncated
from driftbench_core.files import digest
from driftbench_core.inputs.labels import LabelNames
from driftbench_core.text import plural

from ..contracts.sample import ORIGINAL, Sample
from ..contracts.verdict import Verdict
from ..options import PlanOptions
from ..run.folder import open_run_folder
from ..run.plan import Plan
from ..run.results import Run, RunConfig, run_id
from .export import check_needs_no_detector, post_id
from .predictions import Prediction, read_predictions


def score_files(
    paths: Sequence[Path],
    dataset: Dataset,
    options: PlanOptions,
    *,
    labels: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    name: str | None = None,
    output_path: Path | None = None,
) -> Run:
    """An unknown or repeated id stops it. A missing one is named, and makes the run incomplete."""
    is_clean = list(options.tasks) == ["detection"]
    system, predictions = read_predictions(paths, LabelNames(labels), encoding, is_clean=is_clean)
    plan = Plan(dataset, replace(options, tasks=options.tasks or _tasks_of(predictions, dataset, options)))
    check_needs_no_detector(plan)
    samples, notes = _samples(plan, predictions)
    verdicts = digest([_content(one.verdict) for one in samples])
    config = RunConfig(**dict(plan.config), detector=None, models={})
    system, identifier = name or system, run_id(dataset, config, verdicts)
    with open_run_folder(output_path, system, identifier, plan.config) as folder:
        for sample in samples:
            folder.add(sample)
        return folder.commit(
            Run.scored(folder.outcomes, dataset, config, run_id=identifier, system=system, notes=plan.notes + notes)
        )


def _content(verdict: Verdict) -> list[object]:
    stated: list[object] = [verdict.label, verdict.status, verdict.explanation]
    return stated if verdict.probability is None else [*stated, verdict.probability]


def _samples(plan: Plan, predictions: Sequence[Prediction]) -> tuple[list[Sample], list[str]]:
    """One for each post of the plan, and a note on those that have no prediction."""
    given: dict[str, Prediction] = {}
    repeated = []
    for one in predictions:
        if given.setdefault(_post_id(one, plan), one) is not one:
            repeated.append(one)
    samples, missing = [], []
    for trial in plan.trials(images=any(condition.needs_images for condition in plan.conditions)):
        row, condition = trial.row, trial.condition
        identifier = post_id(row.id, condition.name)
        prediction = given.pop(identifier, None)
        if prediction is None:
            missing.append(f"{identifier} ({row.id}, {condition.name})")
        verdict = prediction.verdict if prediction else Verdict(None, status="failed")
        changes = trial.edit_without_detector().changes_to_keep(is_wrong=verdict.label != row.label)
        facts = trial.context.facts
        if verdict.probability is not None:
            facts["probability"] = verdict.probability
        samples.append(Sample(row.id, row.article_id, condition.task, condition.name, verdict, facts, changes))

    notes = [f"No prediction for {plural(len(missing), 'post')}: {join_truncated(missing)}."] if missing else []
    is_known = {one.id: one.is_exported or one.id in plan.dataset.articles for one in given.values()}
    faults = {
        "not in the dataset": [one for one in given.values() if not is_known[one.id]],
        "not part of this dataset's tasks, attacks or limit": [one for one in given.values() if is_known[one.id]],
        "repeated": repeated,
    }
    problems = [
        f"{len(found):,} ids are {fault}: {join_truncated(f'{one.id} ({one.origin})' for one in found)}."
        for fault, found in faults.items()
        if found
    ]
    if problems:
        raise DriftBenchError("\n".join(problems + notes))
    return samples, notes


def _post_id(prediction: Prediction, plan: Plan) -> str:
    """A row's own id needs a condition. Where only the task is given, it is the task's first with that dose."""
    if prediction.is_exported:
        return prediction.id
    if prediction.condition or prediction.task == "detection":
        return post_id(prediction.id, prediction.condition or ORIGINAL)
    fitting = (one.name for one in plan.config.conditions_of(prediction.task) if prediction.dose in (None, one.dose))
    return post_id(prediction.id, next(fitting, None))


def _tasks_of(predictions: Sequence[Prediction], dataset: Dataset, options: PlanOptions) -> list[str]:
    """The tasks whose attacked posts have predictions, and detection if the clean ones go beyond theirs."""
    originals = {post_id(row_id, ORIGINAL): row_id for row_id in dataset.articles}
    clean = {originals.get(one.id, one.id) for one in predictions if one.task == "detection" or one.id in originals}
    attacked = [one for one in predictions if (one.task != "detection" or one.is_exported) and one.id not in originals]
    tasks, needed = [], set[str]()
    flags = {
        "contamination": replace(options, tasks="contamination", attacks=None),
        "robustness": replace(options, tasks="robustness", dose=None, position=None, channel=None, setting=None),
    }
    for task, task_options in flags.items():
        is_named = any(one.task == task for one in attacked)
        try:
            plan = Plan(dataset, task_options) if attacked else None
        except DriftBenchError:
            if is_named:
                raise
            continue
        if plan:
            posts = {post_id(trial.row.id, trial.condition.name): trial.row.id for trial in plan.trials(images=False)}
            rest = [one for one in attacked if _post_id(one, plan) not in posts]
            if is_named or len(rest) < len(attacked):
                tasks.append(task)
                needed.update(posts.values())
            attacked = rest
    covers_more = (clean & dataset.articles.keys()) - needed or needed == dataset.select(options.limit)
    return ["detection", *tasks] if covers_more or not tasks else tasks
