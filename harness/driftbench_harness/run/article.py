"""All the work on one article: its posts, the attacks that build on their verdicts, and the analyses."""

from itertools import chain, groupby

from driftbench_core import loop
from driftbench_core.models.prompt_cache import reusing_images

from ..conditions.base import Trial
from ..contracts.sample import ORIGINAL, Sample
from .evaluator import Evaluator
from .plan import Plan, PlannedArticle


async def examine_article(planned: PlannedArticle, plan: Plan, evaluator: Evaluator) -> list[Sample]:
    article, stored, trials = planned
    if plan.config.robust_only:
        posts = (list(group) for _, group in groupby(trials, key=lambda trial: trial.row.id))
        with reusing_images():
            return list(
                chain.from_iterable(await loop.gather_or_cancel(_until_wrong(post, evaluator) for post in posts))
            )
    samples = await loop.gather_or_cancel(evaluator.examine(trial) for trial in trials if not trial.condition.queries)
    clean = {sample.id: sample for sample in samples if sample.condition == ORIGINAL}
    if adaptive := [trial for trial in trials if trial.condition.queries]:
        samples += await loop.gather_or_cancel(evaluator.examine(trial, clean[trial.row.id]) for trial in adaptive)
    for task in plan.tasks.values():
        samples += await task.analyse(article, stored, clean, evaluator.tools)
    return samples


async def _until_wrong(trials: list[Trial], evaluator: Evaluator) -> list[Sample]:
    """Show a row under its conditions in turn, until a verdict is wrong. A dry run goes past unknown ones."""
    samples = []
    for trial in trials:
        samples.append(sample := await evaluator.examine(trial))
        is_unknown = sample.verdict.status == "failed" and evaluator.resources.dry_run
        if not (sample.outcome().correct or is_unknown):
            break
    return samples
