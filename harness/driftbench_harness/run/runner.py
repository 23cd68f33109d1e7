"""Show a plan's posts to a detector, article by article."""

from collections.abc import Callable

from tqdm import tqdm

from driftbench_core import loop
from driftbench_core.terminal import printable

from ..contracts.sample import ORIGINAL, Sample
from .evaluator import Evaluator
from .plan import Plan, PlannedArticle


async def run_plan(plan: Plan, evaluator: Evaluator, keep: Callable[[Sample], object]) -> None:
    """Only the articles being worked on are in memory. Rows that share an image go out together."""
    tools = evaluator.tools()

    async def work(planned: PlannedArticle) -> list[Sample]:
        article, stored, trials = planned
        samples = await loop.together(evaluator.examine(trial) for trial in trials if not trial.condition.queries)
        clean = {sample.id: sample for sample in samples if sample.condition == ORIGINAL}
        if adaptive := [trial for trial in trials if trial.condition.queries]:
            samples += await loop.together(evaluator.examine(one, clean[one.row.id]) for one in adaptive)
        for task in plan.tasks.values():
            samples += await task.analyse(article, stored, clean, tools)
        progress.update(len(stored))
        return samples

    concurrency = max((model.caller.concurrency for model in evaluator.resources.models.values()), default=8)
    # Twice the concurrency keeps the service busy while some articles wait for their slowest call. An article is
    # at least one call, so where each has many rows, fewer are enough.
    rows_each = len(plan.ids) / len({plan.dataset.articles[row_id] for row_id in plan.ids})
    width = concurrency if rows_each > 4 else 2 * concurrency
    with tqdm(total=len(plan.ids), desc=printable(plan.dataset.manifest.name), unit="row", disable=None) as progress:
        await loop.each(plan.articles(), work, lambda samples: list(map(keep, samples)), width)
