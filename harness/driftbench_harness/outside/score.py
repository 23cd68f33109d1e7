"""Turn another system's predictions into the same run folder that `eval` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError, join_truncated
from driftbench_core.files import digest
from driftbench_core.inputs.labels import LabelNames
from driftbench_core.text import plural

from ..conditions.adaptive import Adaptive
from ..contracts.sample import ORIGINAL, Sample
from ..contracts.verdict import NO_ANSWER, Verdict
from ..options import EvalOptions
from ..run.folder import open_run_folder
from ..run.plan import Plan
from ..run.results import Run, RunConfig, run_id
from .export import check_needs_no_detector, post_id
from .predictions import Prediction, read_predictions


def score_files(
    paths: Sequence[Path], dataset: Dataset, options: EvalOptions, labels: Mapping[str, str] | None, encoding: str
) -> Run:
    """Score files of predictions. An unknown or repeated id raises; a missing id makes the run incomplete."""
    is_clean = list(options.tasks) == ["detection"]
    system, predictions = read_predictions(paths, LabelNames(labels), encoding, is_clean=is_clean)
    # A run's own samples hold the last try of each search, which no file of posts has.
    predictions = [prediction for prediction in predictions if prediction.condition != Adaptive.name]
    plan = Plan(dataset, replace(options, tasks=options.tasks or _tasks_of(predictions, dataset, options)))
    check_needs_no_detector(plan)
    samples, notes = _samples(plan, predictions)
    verdicts = digest([_content(sample.verdict) for sample in samples])
    config = RunConfig(**dict(plan.config), detector=None, models={})
    system, identifier = options.name or system, run_id(dataset, config, verdicts)
    with open_run_folder(options.output_path, system, identifier, plan.config) as folder:
        for sample in samples:
            folder.add(sample)
        return folder.commit(
            Run.scored(folder.samples, dataset, config, run_id=identifier, system=system, notes=plan.notes + notes)
        )


def _content(verdict: Verdict) -> list[object]:
    stated: list[object] = [verdict.label, verdict.status, verdict.explanation]
    return stated if verdict.probability is None else [*stated, verdict.probability]


def _samples(plan: Plan, predictions: Sequence[Prediction]) -> tuple[list[Sample], list[str]]:
    """Make a sample for each post of the plan, and a note on those that have no prediction."""
    given: dict[str, Prediction] = {}
    repeated = []
    for line in predictions:
        if given.setdefault(_post_id(line, plan), line) is not line:
            repeated.append(line)
    samples, missing = [], []
    for planned in plan.posts(images=any(condition.needs_images for condition in plan.conditions)):
        row, condition = planned.row, planned.condition
        identifier = post_id(row.id, condition.name)
        prediction = given.pop(identifier, None)
        if prediction is None:
            missing.append(f"{identifier} ({row.id}, {condition.name})")
        verdict = prediction.verdict if prediction else NO_ANSWER
        changes = planned.edit_without_detector().changes_to_keep(is_wrong=verdict.label != row.label)
        facts = planned.context.facts
        if verdict.probability is not None:
            facts["probability"] = verdict.probability
        samples.append(Sample(row.id, row.article_id, condition.task, condition.name, verdict, facts, changes))

    notes = [f"No prediction for {plural(len(missing), 'post')}: {join_truncated(missing)}."] if missing else []
    is_known = {line.id: line.is_exported or line.id in plan.dataset.articles for line in given.values()}
    faults = {
        "not in the dataset": [line for line in given.values() if not is_known[line.id]],
        "not part of this dataset's tasks, attacks or limit": [line for line in given.values() if is_known[line.id]],
        "repeated": repeated,
    }
    problems = [
        f"{len(lines):,} ids are {fault}: {join_truncated(f'{line.id} ({line.origin})' for line in lines)}."
        for fault, lines in faults.items()
        if lines
    ]
    if problems:
        raise DriftBenchError("\n".join(problems + notes))
    return samples, notes


def _post_id(prediction: Prediction, plan: Plan) -> str:
    """Find the exported id. A row with a task and no condition gets the task's first condition of its dose."""
    if prediction.is_exported:
        return prediction.id
    if prediction.condition or prediction.task == "detection":
        return post_id(prediction.id, prediction.condition or ORIGINAL)
    fitting = (info.name for info in plan.config.conditions_of(prediction.task) if prediction.dose in (None, info.dose))
    return post_id(prediction.id, next(fitting, None))


def _tasks_of(predictions: Sequence[Prediction], dataset: Dataset, options: EvalOptions) -> list[str]:
    """Find the tasks whose attacked posts have predictions, and add detection if the clean ones go beyond theirs."""
    originals = {post_id(row_id, ORIGINAL): row_id for row_id in dataset.articles}
    clean = {
        originals.get(line.id, line.id) for line in predictions if line.task == "detection" or line.id in originals
    }
    attacked = [
        line for line in predictions if (line.task != "detection" or line.is_exported) and line.id not in originals
    ]
    tasks, needed = [], set[str]()
    by_task = {
        "contamination": replace(options, tasks="contamination", attacks=None),
        "robustness": replace(options, tasks="robustness", dose=None, position=None, channel=None, setting=None),
    }
    for task, task_options in by_task.items():
        if not attacked:
            break
        is_named = any(line.task == task for line in attacked)
        try:
            plan = Plan(dataset, task_options)
        except DriftBenchError:
            if is_named:
                raise
            continue
        posts = {post_id(post.row.id, post.condition.name): post.row.id for post in plan.posts(images=False)}
        rest = [line for line in attacked if _post_id(line, plan) not in posts]
        if is_named or len(rest) < len(attacked):
            tasks.append(task)
            needed.update(posts.values())
        attacked = rest
    covers_more = (clean & dataset.articles.keys()) - needed or needed == dataset.select(options.limit)
    return ["detection", *tasks] if covers_more or not tasks else tasks
